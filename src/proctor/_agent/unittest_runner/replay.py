"""Plays what happened in other processes into the lead's result."""

from __future__ import annotations

import itertools
import shutil
from typing import Any, TextIO

from ..._protocol import messages, replay
from .. import replay_stream
from ..agent import Agent
from .result import Result, Shown, Text


class Stream:
    """The runner's output, which can be silenced, and which knows where its cursor is."""

    def __init__(self, stream: TextIO, muted: bool) -> None:
        self.muted = muted
        self.column = 0
        self.real = stream

    def write(self, text: str) -> None:
        if not self.muted:
            self.real.write(text)
            self.column = len(text.rpartition("\n")[2]) + self.column * ("\n" not in text)

    def end_line(self) -> None:
        if self.column:
            self.write("\n")

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def live_view(self) -> replay_stream.LiveView | None:
        def write(text: str) -> None:
            self.real.write(text)
            self.real.flush()

        width = shutil.get_terminal_size().columns
        return replay_stream.LiveView(write, lambda: self.column, width) if self.real.isatty() else None


class _StandIn:
    def __init__(self, name: str, title: str) -> None:
        self._name, self._title = name, title

    def id(self) -> str:
        return self._name

    def shortDescription(self) -> None:
        return None

    def __str__(self) -> str:
        return self._title


def play(agent: Agent, result: Result, stream: Stream, live: bool) -> int | None:
    """Returns the status with which the run was stopped, if it was."""
    status: int | None = None
    lost = agent.start.lost_modules
    result.replaying = True
    try:
        for name, text in lost.items():
            result.addError(_StandIn(name, name), Text(text))
        batches = replay_stream.batches(agent.link, stream.live_view() if live else None, lambda: result.shouldStop)
        for record in itertools.chain.from_iterable(batches):
            match record:
                case replay.Test():
                    _test(result, record)
                case replay.WorkerStarting(worker, name):
                    agent.link.send(messages.WorkerConfigured(worker, {"workerid": name}, None))
                case replay.LostModule(name, text) if name not in lost:
                    result.addError(_StandIn(name, name), Text(text))
                case replay.Line(text):
                    stream.end_line()
                    stream.write(f"{text}\n")
                case replay.Stopped(_, reason, status):
                    stream.end_line()
                    stream.write(f"{reason}\n")
    finally:
        result.replaying = False
    return status


def _test(result: Result, record: replay.Test) -> None:
    name = record.id
    shown = [each for report in record.reports if (each := _shown(report, name))]
    whole = _StandIn(name, next((each.title for each in shown if each.ran), name))
    if ran := any(each.ran for each in shown):
        result.startTest(whole)
    for each in shown:
        test = _StandIn(name, each.title)
        if each.excuse:
            result.show_excused(each.excuse, test, each.text)
        elif each.method in ("addSuccess", "addUnexpectedSuccess"):
            getattr(result, each.method)(test)
        else:
            getattr(result, each.method)(test, Text(each.text))
    if ran:
        result.stopTest(whole)
        result.testsRun -= any(each.excuse == "retry" for each in shown)


def _shown(report: messages.Passed | messages.Report | replay.MissingReport, name: str) -> Shown | None:
    if isinstance(report, replay.MissingReport):
        excuse = "retry" if report.retry else "quarantine" if report.quarantined else None
        return Shown("addError", name, report.text, excuse, True) if report.verdict else None
    if report.data is None:
        return None
    return (
        Shown("addSuccess", report.data, "", None, True) if isinstance(report, messages.Passed) else Shown(*report.data)
    )
