"""Plays what happened in other processes into the lead's result."""

from __future__ import annotations

import itertools
import shutil
from typing import Any, TextIO

from .. import relay
from .result import Result, Text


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

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def live_view(self) -> relay.LiveView | None:
        def write(text: str) -> None:
            self.real.write(text)
            self.real.flush()

        width = shutil.get_terminal_size().columns
        return relay.LiveView(write, lambda: self.column, width) if self.real.isatty() else None


class _StandIn:
    def __init__(self, name: str, title: str) -> None:
        self._name, self._title = name, title

    def id(self) -> str:
        return self._name

    def shortDescription(self) -> None:
        return None

    def __str__(self) -> str:
        return self._title


def play(result: Result, stream: Stream, live: bool) -> int | None:
    """Returns the status with which a worker stopped the run, if one did."""
    link, status = result.watch.link, None
    result.replaying = True
    try:
        batches = relay.batches(link, stream.live_view() if live else None, lambda: result.shouldStop)
        for record in itertools.chain.from_iterable(batches):
            match record:
                case ("node", key, worker):
                    link.send("node", key, {"workerid": worker}, None)
                case ("test", _, _, name, sent, fate):
                    _test(result, name, sent, fate)
                case ("lost_module", name, headline):
                    result.addError(_StandIn(name, name), Text(headline))
                case ("say", text):
                    stream.write("\n" * bool(stream.column) + text + "\n")
                case ("stopped", _, reason, status):
                    stream.write("\n" * bool(stream.column) + reason + "\n")
    finally:
        result.replaying = False
    return status


def _test(result: Result, name: str, sent: list[Any], fate: tuple[Any, ...] | None) -> None:
    shown = [each for each in sent if isinstance(each, dict) and "method" in each]
    shown += (
        {"method": "addSuccess", "title": each[2][1], "ran": True}
        for each in sent
        if isinstance(each, tuple) and each[2]
    )
    if fate and fate[1]:
        shown.append({"method": "addError", "title": name, "text": fate[2], "retry": fate[3], "ran": True})
    whole = _StandIn(name, next((each["title"] for each in shown if each["ran"]), name))
    if ran := any(each["ran"] for each in shown):
        result.startTest(whole)
    for each in shown:
        if each.get("retry"):
            result.show_rerun()
        else:
            details = [Text(each["text"])] if each["method"] not in ("addSuccess", "addUnexpectedSuccess") else []
            getattr(result, each["method"])(_StandIn(name, each["title"]), *details)
    if ran:
        result.stopTest(whole)
        result.testsRun -= any(each.get("retry") for each in shown)
