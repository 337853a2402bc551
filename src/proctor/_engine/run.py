"""A run: the steps that it executes, its record, and its deadline."""

from __future__ import annotations

import contextlib
import os
import signal
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from proctor import __version__
from proctor._engine import provenance
from proctor._engine.leaks import LeakBook
from proctor._engine.private import PrivateDirectories
from proctor._engine.stage import Stage, blank_step
from proctor._model import events, verdicts
from proctor._model.bursts import find_bursts
from proctor._model.errors import UsageError
from proctor._model.job import Console, Job
from proctor._model.ledger import Ledger
from proctor._model.summary import Incident, Step, Summary
from proctor._model.text import clean, show_duration, signal_name
from proctor._store.journal import new_run_id
from proctor._store.recorder import Recorder

if TYPE_CHECKING:
    from proctor._engine.engine import Engine


class Deadline:
    def __init__(self, seconds: float, now: float) -> None:
        self.seconds = seconds
        self.due = now + seconds
        self.recorded = False


class Run:
    def __init__(
        self,
        engine: Engine,
        command: str,
        console: Console,
        plan: str | None,
        deadline: float,
        keep: bool,
        gpus: list[str],
    ) -> None:
        self.engine, self.console, self.keep = engine, console, keep
        self.began = time.monotonic()
        self.junit_paths: list[Path] = []
        self.private = PrivateDirectories()
        self.leaks = LeakBook(self)
        self._deadlines = [Deadline(deadline, engine.signals.now())] if deadline else []
        commit, branch = provenance.checkout() if keep else (None, None)
        start = events.RunStarted(
            format=events.JOURNAL_FORMAT,
            id=new_run_id(),
            version=__version__,
            command=command,
            plan=plan,
            started=time.time(),
            cwd=clean(os.getcwd()),
            commit=commit,
            branch=branch,
            machine=provenance.machine(gpus),
        )
        self.recorder = Recorder(start, keep, os.environ)

    @property
    def ledger(self) -> Ledger:
        return self.recorder.ledger

    @property
    def directory(self) -> Path | None:
        return self.recorder.directory

    def elapsed(self) -> float:
        return round(time.monotonic() - self.began, 6)

    def record(self, event: events.Event) -> None:
        self.recorder.record(event)

    @contextlib.contextmanager
    def deadline(self, seconds: float) -> Iterator[None]:
        """A further deadline, for what is executed within."""
        own = [Deadline(seconds, self.engine.signals.now())] if seconds else []
        self._deadlines += own
        try:
            yield
        finally:
            self._deadlines = [each for each in self._deadlines if each not in own]

    def overdue(self) -> Deadline | None:
        return next((each for each in self._deadlines if self.engine.signals.now() >= each.due), None)

    def postpone(self, seconds: float) -> None:
        for each in self._deadlines:
            each.due += seconds

    @property
    def expired(self) -> bool:
        """Whether a deadline has passed. To find that it has is to record it."""
        if incident := self.deadline_incident():
            self.record(events.Happened(incident))
        return self.overdue() is not None

    def deadline_incident(self) -> Incident | None:
        """The incident for a deadline that has passed, once."""
        if (deadline := self.overdue()) is None or deadline.recorded:
            return None
        deadline.recorded = True
        detail = f"the deadline of {show_duration(deadline.seconds)} has passed"
        return Incident(kind="timeout", phase="run", detail=detail, at=self.elapsed(), fatal=True)

    def execute(self, job: Job) -> Step:
        if self.engine.interrupted or self.expired:
            self.skip(job, "not_run", "interrupted" if self.engine.interrupted else "the deadline has passed")
        else:
            self.recorder.add_secrets(job.settings.env, job.args)
            self._perform(Stage(self, job))
        return self.ledger.latest_step()

    def _perform(self, stage: Stage) -> None:
        """A fault in proctor itself still ends the tree, and leaves red reports."""
        try:
            self.engine.complete(stage.perform())
        except UsageError:
            raise
        except Exception as error:
            self.engine.end_everything()
            stage.step.runner_status, stage.step.reported = verdicts.INTERNAL_ERROR, False
            self.record(events.StepEnded(stage.step))
            detail, report = f"internal error in proctor: {error!r}", traceback.format_exc()
            stage.happened(Incident(kind="error", phase="run", detail=detail, report=report, fatal=True))

    def skip(self, job: Job, state: Literal["skipped", "not_run"], reason: str) -> None:
        step = msgspec.structs.replace(blank_step(job, self.elapsed()), state=state, reason=clean(reason))
        self.record(events.StepStarted(step))

    def end_leaks(self) -> None:
        self.engine.complete(self.leaks.end_kept())

    def finish(self) -> Summary:
        self.end_leaks()
        stop = self.engine.interrupted
        if stop and not any(each.kind == "interrupted" for each in self.ledger.incidents):
            self.record(events.Happened(self.interruption(stop)))
        if sum(each.signal is not None for each in self.ledger.incidents) > 1:
            for burst in find_bursts(self.ledger.summary()):
                self.record(events.Happened(burst))
        self.record(events.RunEnded(self.elapsed(), stop))
        summary = self.recorder.finish()
        self.discard_files()
        return summary

    def interruption(self, number: int) -> Incident:
        cause = "Ctrl-C" if number == signal.SIGINT and self.engine.signals.from_terminal else signal_name(number)
        return Incident(kind="interrupted", phase="run", detail=f"stopped by {cause}", at=self.elapsed())

    def discard_files(self) -> None:
        self.private.remove()
        self.recorder.discard()
        self.engine.forget(self)
