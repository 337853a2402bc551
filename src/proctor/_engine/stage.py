"""One job while it runs: its surroundings, its log, and its part of the run's record."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from proctor._engine.command import run_command
from proctor._engine.post_mortem import Scene
from proctor._engine.suite import Suite
from proctor._engine.surroundings import Surroundings
from proctor._model import events, secrets
from proctor._model.gates import check_gates
from proctor._model.job import Job
from proctor._model.summary import Incident, Sample, Step
from proctor._model.text import clean
from proctor._process import machine
from proctor._store.masking import Masker

if TYPE_CHECKING:
    from proctor._engine.run import Run

_TICK = 0.05  # seconds between looks at the log and writes of the journal
_HURRIED_GRACE = 0.5  # seconds, after a second request to stop: reports must be written before a CI runner's KILL


def blank_step(job: Job, start: float) -> Step:
    shown = msgspec.to_builtins(msgspec.structs.replace(job.settings, env=secrets.masked(job.settings.env)))
    settings = msgspec.convert(_cleaned(shown), type(job.settings))
    mask = Masker({**os.environ, **job.settings.env})
    args = [clean(mask(arg)) for arg in job.args]
    return Step(name=job.name, round=job.round, runner=job.runner, args=args, settings=settings, start=start)


def _cleaned(value: object) -> object:
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_cleaned, value))
    return clean(value) if isinstance(value, str) else value


class Stage:
    def __init__(self, run: Run, job: Job) -> None:
        self.run, self.job, self.settings, self.engine = run, job, job.settings, run.engine
        self.surroundings = Surroundings(run, job.settings, job.hash_seed)
        self.step = blank_step(job, run.elapsed())
        self.step.hash_seed = self.surroundings.hash_seed
        self.step.cpus = len(self.surroundings.cpus) or run.ledger.start.machine.cpus
        self.step.root = run.ledger.start.cwd
        self.say: Callable[[str], None] = run.console.say
        self.cut_short: list[tuple[str | None, Scene]] = []  # what was running when the deadline passed
        self._first_incident = len(run.ledger.incidents)
        self._number = len(run.ledger.steps) + 1
        self.log = "" if job.output == "inherit" else self.log_file("output")
        self._mask = Masker(self.surroundings.env)
        self._echoed = 0
        if self.log and run.directory:
            self.step.log = os.path.relpath(self.log, run.directory)
        elif job.output == "log":
            self.log = os.devnull

    def log_file(self, name: str) -> str:
        """The path for a log of this step; empty if there is no room for one."""
        if self.run.directory is None:
            return ""
        title = re.sub(r"[^\w.-]+", "_", self.job.name or self.job.runner, flags=re.ASCII)[:60]
        path = self.run.directory / f"{self._number}-{title}-round-{self.job.round}" / f"{name}.log"
        try:
            path.parent.mkdir(exist_ok=True)
            path.touch()
        except OSError:
            return ""
        return str(path)

    def text(self, text: str) -> str:
        """Text from the tests, fit for the record."""
        return clean(self._mask(text))

    def grace(self) -> float:
        return min(self.settings.grace, _HURRIED_GRACE) if self.engine.signals.requests > 1 else self.settings.grace

    @property
    def stopping(self) -> bool:
        """Whether no further process may start."""
        return bool(self.engine.signals.stop or self.run.overdue())

    def happened(self, incident: Incident) -> None:
        incident.step, incident.round = self.job.name, self.job.round
        incident.at = incident.at or self.run.elapsed()
        incident.subject = incident.subject and clean(incident.subject)
        incident.module = clean(incident.module)
        incident.detail, incident.report = self.text(incident.detail), self.text(incident.report)
        for process in incident.processes:
            process.command, process.stack, process.label = map(
                self.text, (process.command, process.stack, process.label)
            )
        self.run.record(events.Happened(incident))

    def note(self, text: str) -> None:
        self.run.record(events.Noted(self.text(text)))

    async def perform(self) -> None:
        self.run.record(events.StepStarted(self.step))
        attendant = asyncio.create_task(self._attend())
        try:
            self.surroundings.start_load()
            await (run_command(self) if self.job.runner == "exec" else Suite(self).run())
        finally:
            attendant.cancel()
            await self.surroundings.end_load()
            self._echo()
            self._conclude()

    def _conclude(self) -> None:
        if stop := self.engine.signals.stop:
            self.happened(self.run.interruption(stop))
        elif self.cut_short or any(test.verdict == "not_run" for test in self.run.ledger.latest_tests()):
            self._record_deadline()
        self.step.duration = round(self.run.elapsed() - self.step.start, 6)
        self.run.record(events.StepEnded(self.step))
        ledger = self.run.ledger
        for incident in check_gates(
            ledger.latest_step(), ledger.latest_tests(), ledger.incidents[self._first_incident :]
        ):
            self.happened(incident)

    def _record_deadline(self) -> None:
        if incident := self.run.deadline_incident():
            busy = [(name, scene) for name, scene in self.cut_short if scene.stall]
            if busy:
                incident.subject, incident.stall = busy[0][0], busy[0][1].stall
            incident.processes = [process for _, scene in busy for process in scene.processes]
            incident.report = "\n\n".join(
                f"{name or 'the runner'} was cut short\n{each.story()}" for name, each in busy
            )
            self.happened(incident)

    async def _attend(self) -> None:
        sampled, stalled = time.monotonic(), machine.cpu_stall_seconds()
        while True:
            await asyncio.sleep(_TICK)
            self.run.recorder.flush()
            self._echo()
            # Samples thin out as the run gets long, so that a day's are a few thousand.
            if (window := time.monotonic() - sampled) >= max(0.25, self.run.elapsed() / 500):
                self.run.leaks.refresh()
                sampled, before, stalled = sampled + window, stalled, machine.cpu_stall_seconds()
                if before is not None and stalled is not None:
                    pressure = round(min(1.0, (stalled - before) / window), 3)
                    self.run.record(events.Sampled(Sample(at=round(self.run.elapsed(), 3), pressure=pressure)))

    def _echo(self) -> None:
        if self.job.output == "tee" and self.log:
            with contextlib.suppress(OSError), open(self.log, "rb") as log:
                end = os.fstat(log.fileno()).st_size
                log.seek(self._echoed)
                while self._echoed < end and (data := log.read(1 << 16)):
                    self._echoed += len(data)
                    self.run.console.echo(data)
