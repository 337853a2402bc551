"""One step's part of the run's record, and its logs."""

import contextlib
import os
import re
from collections.abc import Sequence

from msgspec.structs import replace

from proctor._engine.environment import Environment
from proctor._engine.run_state import RunState
from proctor._model import events
from proctor._model.gates import check_gates
from proctor._model.job import Job
from proctor._model.summary import Attempt, Incident, Sample, Step
from proctor._model.text import show_duration
from proctor._os import machine
from proctor._worker.clock import Now
from proctor._worker.events import CutShort

_ECHO_EVERY = 0.05  # seconds
_SHORTEST_SAMPLE = 0.25
_MOST_SAMPLES = 500  # in each doubling of the run's time, roughly, so that a day's are a few thousand


def blank_step(job: Job, start: float) -> Step:
    return Step(name=job.name, round=job.round, runner=job.runner, args=job.args, settings=job.settings, start=start)


class StepRecord:
    def __init__(self, state: RunState, job: Job, environment: Environment) -> None:
        results = state.recorder.results
        self.step = blank_step(job, state.elapsed())  # it is filled in as the step runs; only copies are recorded
        self.step.hash_seed, self.step.root = environment.hash_seed or "", os.getcwd()
        self.step.cpus = len(environment.cpus) or results.start.machine.cpus
        self._state = state
        self._job = job
        self._number = len(results.steps) + 1
        self._first_incident = len(results.incidents)
        self._cut_short: list[CutShort] = []
        self._began: dict[int, events.Began] = {}  # by test, until they are recorded
        self._echoed, self._echoed_at = 0, 0.0
        self._sampled_at, self._stalled = self.step.start, machine.cpu_stall_seconds()
        self.log = "" if job.output == "inherit" else self.log_file("output")  # empty for proctor's own streams
        if self.log and state.recorder.directory:
            self.step.log = os.path.relpath(self.log, state.recorder.directory).replace(os.sep, "/")
        elif job.output == "log":
            self.log = os.devnull
        self.record(events.StepStarted(self.copy_of_step()))

    def log_file(self, name: str) -> str:
        """The path for a log of this step; empty if there is no room for one."""
        if (directory := self._state.recorder.directory) is None:
            return ""
        title = re.sub(r"[^\w.-]+", "_", self._job.name or self._job.runner, flags=re.ASCII)[:60]
        path = directory / f"{self._number}-{title}-round-{self._job.round}" / f"{name}.log"
        try:
            path.parent.mkdir(exist_ok=True)
            path.touch()
        except OSError:
            return ""
        return str(path)

    def copy_of_step(self) -> Step:
        step = self.step
        return replace(
            step,
            duration=round(self._state.elapsed() - step.start, 6),
            modules=list(step.modules),
            fixture_durations=dict(step.fixture_durations),
            junit=replace(step.junit, properties=list(step.junit.properties)),
        )

    # What happens.

    def record(self, event: events.Event) -> None:
        self._state.recorder.record(event)

    def note(self, text: str) -> None:
        self.record(events.Noted(text))

    def happened(self, incident: Incident, worker: str | None = None) -> None:
        at, worker = incident.at or self._state.elapsed(), incident.worker or worker
        self.record(
            events.Happened(replace(incident, step=self._job.name, round=self._job.round, at=at, worker=worker))
        )

    @property
    def incidents(self) -> list[Incident]:
        return self._state.recorder.results.incidents[self._first_incident :]

    def began(self, test: int, worker: str, pid: int | None, at: float) -> None:
        """A test that has ended by the next `flush` needs no record of its start."""
        self._began[test] = events.Began(test, worker, pid, at)

    def attempted(self, test: int, attempts: Sequence[Attempt], line: int = 0) -> None:
        self._began.pop(test, None)
        for attempt in attempts:
            self._state.recorder.record(events.Attempted(test, attempt, line))

    def cut_short(self, what: CutShort) -> None:
        self._cut_short.append(what)

    def flush(self, now: Now) -> None:
        """Call it after each round of events."""
        while self._began:
            self.record(self._began.popitem()[1])
        self._state.recorder.flush()
        if now.elapsed - self._echoed_at >= _ECHO_EVERY:
            self._echoed_at = now.elapsed
            self.echo()
        if now.elapsed - self._sampled_at >= max(_SHORTEST_SAMPLE, now.elapsed / _MOST_SAMPLES):
            self._state.note_ended_leaks()
            self._sample_pressure(now)

    def _sample_pressure(self, now: Now) -> None:
        window, before = now.elapsed - self._sampled_at, self._stalled
        self._sampled_at, self._stalled = now.elapsed, machine.cpu_stall_seconds()
        if before is not None and self._stalled is not None:
            pressure = round(min(1.0, (self._stalled - before) / window), 3)
            self.record(events.Sampled(Sample(at=round(now.elapsed, 3), pressure=pressure)))

    def echo(self) -> None:
        """Pass on what the step's log has gained, where the job asks for that."""
        if self._job.output == "tee" and self.log:
            with contextlib.suppress(OSError), open(self.log, "rb") as log:
                end = os.fstat(log.fileno()).st_size
                log.seek(self._echoed)
                while self._echoed < end and (data := log.read(1 << 16)):
                    self._echoed += len(data)
                    self._state.console.echo(data)

    def say(self, text: str) -> None:
        self.echo()
        self._state.console.say(self._state.recorder.mask(text))

    # The end.

    @property
    def is_unfinished(self) -> bool:
        """Whether stopping the run has cost this step anything."""
        tests = self._state.recorder.results.latest_tests()
        return bool(self._cut_short) or not tests or any(test.verdict == "not_run" for test in tests)

    def end(self) -> None:
        self.echo()
        if interruption := self._state.interruption():
            self._record_interruption(interruption)
        elif self._state.deadlines.passed and self.is_unfinished:
            self._record_deadline()
        self.record(events.StepEnded(self.copy_of_step()))
        results = self._state.recorder.results
        for incident in check_gates(results.latest_step(), results.latest_tests(), self.incidents):
            self.happened(incident)

    def _record_interruption(self, interruption: Incident) -> None:
        """One incident for each test that was running."""
        tests = [each for each in self._cut_short if each.is_test]
        for each in tests:
            detail = f"{interruption.detail} after running for {show_duration(each.seconds)}"
            incident = replace(interruption, subject=each.subject, module=each.module, detail=detail)
            incident.report, incident.processes = each.snapshot.text(), each.snapshot.processes
            incident.at, incident.until = round(each.at - each.seconds, 6), each.at
            self.happened(incident, each.worker)
        if not tests:
            self.happened(interruption)

    def _record_deadline(self) -> None:
        if (incident := self._state.deadlines.take_incident()) is None:
            return
        busy = sorted(self._cut_short, key=lambda each: (each.subject is None, -each.seconds))
        if busy:
            incident.subject, incident.module, incident.stall = busy[0].subject, busy[0].module, busy[0].snapshot.stall
        incident.processes = [process for each in busy for process in each.snapshot.processes]
        incident.report = "\n\n".join(
            f"{each.subject or each.worker} was cut short after {show_duration(each.seconds)}\n{each.snapshot.text()}"
            for each in busy
        ).strip()
        self.happened(incident)
