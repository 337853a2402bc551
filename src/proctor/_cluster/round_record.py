"""One round's part of the run's record, put together from the events of its shares."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from proctor._engine.run import Run
from proctor._engine.step import blank_step
from proctor._model import events, verdicts
from proctor._model.gates import check_gates
from proctor._model.job import Job
from proctor._model.summary import Attempt, Incident, Step, TestResult
from proctor._model.summary_builder import SummaryBuilder
from proctor._report.merge.join import common_step


@dataclass
class Source:
    """What it takes to read one share's events as the round's."""

    host: str
    start: float  # on the run's clock
    tests: list[int] = field(default_factory=list)  # the round's number for each of the share's tests
    selected: int = 0  # how many tests the share has listed
    ids: dict[str, str] = field(default_factory=dict)  # the round's id for a test, where the share has another
    running: dict[int, events.Began] = field(default_factory=dict)
    step: Step | None = None


class RoundRecord:
    """Rounds run side by side, but a journal holds one step at a time. So a round keeps its events until its turn."""

    def __init__(self, run: Run, job: Job) -> None:
        self._run = run
        self._step = replace(blank_step(job, run.elapsed()), hash_seed=job.hash_seed or "")
        title = re.sub(r"[^\w.-]+", "_", job.name or job.runner, flags=re.ASCII)[:60]
        self._log = f"{title}-round-{job.round}.log"
        self._results = SummaryBuilder(run.results.start)
        self._unwritten: list[events.Event] = []
        self._steps: list[Step] = []
        self._seen: set[object] = set()
        self.record(events.StepStarted(self._step))

    @property
    def tests(self) -> list[TestResult]:
        return self._results.tests

    @property
    def incidents(self) -> list[Incident]:
        return self._results.incidents

    @property
    def status(self) -> int:
        return verdicts.pytest_status(self._results.latest_step())

    def record(self, event: events.Event) -> None:
        self._results.apply(event)
        self._unwritten.append(event)

    def write(self) -> None:
        """Only for the earliest round that is not wholly written."""
        for event in self._unwritten:
            self._run.record(event)
        self._unwritten.clear()
        self._run.recorder.flush()

    def happened(self, incident: Incident) -> None:
        """What befalls start-up or collection befalls every share, and is recorded once."""
        key = (incident.kind, incident.phase, incident.subject, incident.detail)
        if key not in self._seen:
            if incident.phase in ("startup", "collect") or incident.kind in ("interrupted", "gate", "error"):
                self._seen.add(key)
            place = {"step": self._step.name, "round": self._step.round, "at": incident.at or self._run.elapsed()}
            self.record(events.Happened(replace(incident, **place)))

    def take(self, source: Source, event: events.Event) -> None:
        match event:
            case events.Began():
                test, worker = source.tests[event.test], f"{source.host}/{event.worker}"
                source.running[test] = events.Began(test, worker, event.pid, source.start + event.at)
                self.record(source.running[test])
            case events.Attempted():
                source.running.pop(test := source.tests[event.test], None)
                self.record(events.Attempted(test, _placed(event.attempt, source), event.line))
            case events.Selected():
                self._match(source, event.tests)
            case events.Quarantined():
                self.record(replace(event, test=source.tests[event.test]))
            case events.Observed():
                seen_in = None if event.test is None else source.tests[event.test]
                self.record(replace(event, test=seen_in, at=source.start + event.at))
            case events.Happened(own):
                subject = own.subject and source.ids.get(own.subject, own.subject)
                at, until = source.start + own.at, own.until and source.start + own.until
                worker = f"{source.host}/{own.worker or 'main'}"
                self.happened(replace(own, subject=subject, worker=worker, at=at, until=until))
            case events.LeakEnded():
                self.record(replace(event, at=source.start + event.at))
            case events.StepEnded(step):
                source.step = replace(step, start=source.start + step.start)
            case events.Noted():
                self.record(event)

    def _match(self, source: Source, listed: Sequence[tuple[str, str]]) -> None:
        """A share lists the tests that it was given, in their order, and then any that a plugin adds."""
        for position, (test_id, module) in enumerate(listed, source.selected):
            if position == len(source.tests):
                source.tests.append(len(self.tests))
                self.record(events.Selected([(test_id, module)]))
            elif test_id != (known := self.tests[source.tests[position]].id):
                source.ids[test_id] = known
        source.selected += len(listed)

    def add_step(self, step: Step, title: str, output: bytes) -> None:
        """A share has ended."""
        self._steps.append(step)
        if self._run.directory:
            with contextlib.suppress(OSError), (self._run.directory / self._log).open("ab") as log:
                log.write(f"proctor: {title}\n".encode() + output + b"\n")

    def end(self, runner_status: int, checks_gates: bool) -> None:
        own = self._step
        step = replace(common_step(self._steps), log=self._log) if self._steps else own
        settings = replace(own.settings, dist=step.settings.dist)
        step = replace(
            step, args=own.args, settings=settings, start=own.start, duration=self._run.elapsed() - own.start
        )
        self.record(events.StepEnded(replace(step, runner_status=runner_status)))
        for incident in check_gates(self._results.latest_step(), self.tests, self.incidents) if checks_gates else ():
            self.happened(incident)


def _placed(attempt: Attempt, source: Source) -> Attempt:
    activities = [replace(each, start=source.start + each.start) for each in attempt.activities]
    worker = f"{source.host}/{attempt.worker}"
    return replace(attempt, worker=worker, start=source.start + attempt.start, activities=activities)
