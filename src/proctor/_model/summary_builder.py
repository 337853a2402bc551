"""Folds a run's events into its summary, while it runs or from its journal."""

import signal
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from proctor._model import events, verdicts
from proctor._model.reasons import reason
from proctor._model.summary import Incident, Sample, Step, Summary, TestResult
from proctor._model.text import show_duration

_CUT_OFF = "the journal stops before the run's end (the run is still going, or proctor was killed)"


class SummaryBuilder:
    """The run so far. Events are shared with the journal, so it never changes one, or an object within one."""

    def __init__(self, start: events.RunStarted) -> None:
        self.start = start
        self.steps: list[Step] = []
        self.tests: list[TestResult] = []
        self.incidents: list[Incident] = []
        self._notes: dict[str, None] = {}
        self._samples: list[Sample] = []
        self._first_tests: list[int] = []  # for each step, where its tests begin
        self._leaks: dict[int, int] = {}  # by pid, the index of its incident
        self._running: dict[int, events.Began] = {}  # by test
        self._quarantined: set[str] = set()  # the ids, in the latest step
        self._end: events.RunEnded | None = None

    def apply(self, event: events.Event) -> None:
        match event:
            case events.Began():
                self._running[event.test] = event
            case events.Attempted(index, attempt):
                test = self._test(index)
                test.attempts.append(attempt)
                test.line = event.line or test.line
                if len(test.attempts) == 1:
                    test.verdict = attempt.verdict
                else:
                    test.verdict, test.flaky = verdicts.verdict_of(test.attempts), verdicts.is_flaky(test.attempts)
                self._running.pop(index, None)
            case events.Selected():
                step = self.steps[-1]
                self.tests += (
                    TestResult(id=name, verdict="not_run", step=step.name, round=step.round, module=module)
                    for name, module in event.tests
                )
            case events.Quarantined():
                test = self._test(event.test)
                test.quarantined, test.quarantined_until = event.reason, event.until
                self._quarantined.add(test.id)
            case events.StepStarted():
                self.steps.append(event.step)
                self._first_tests.append(len(self.tests))
                self._running.clear()
                self._quarantined.clear()
            case events.StepEnded():
                self.steps[-1] = event.step
                self._running.clear()
            case events.Happened(incident):
                self._add_incident(incident)
            case events.LeakEnded() if event.pid in self._leaks:
                index = self._leaks.pop(event.pid)
                self.incidents[index] = replace(self.incidents[index], until=event.at)
            case events.ArtifactKept():
                self.steps[-1] = replace(self.steps[-1], artifacts=[*self.steps[-1].artifacts, event.artifact])
            case events.Rechecked():
                self.tests[event.test].alone = event.verdict
            case events.Noted():
                self._notes[event.text] = None
            case events.Sampled():
                self._samples.append(event.sample)
            case events.RunEnded():
                self._end = event

    def _test(self, index: int) -> TestResult:
        return self.tests[self._first_tests[-1] + index]

    def _add_incident(self, incident: Incident) -> None:
        # A deadline or an interruption names the test that was running, but it happens to the whole run.
        of_the_run = incident.kind == "interrupted" or (incident.kind, incident.phase) == ("timeout", "run")
        if incident.subject in self._quarantined and not of_the_run:
            incident = replace(incident, quarantined=True, fatal=False)
        if incident.kind == "leak" and incident.processes:
            self._leaks[incident.processes[0].pid] = len(self.incidents)
        self.incidents.append(incident)

    def latest_tests(self) -> list[TestResult]:
        return self.tests[self._first_tests[-1] :]

    def latest_step(self) -> Step:
        """The latest step, with its status as things stand."""
        step = self.steps[-1]
        own = [each for each in self.incidents if (each.step, each.round) == (step.name, step.round)]
        return replace(step, exit_code=verdicts.step_status(step, self.latest_tests(), own))

    def summary(self, so_far: float | None = None) -> Summary:
        """`so_far` is the time of a run that is known to be going on, and so was not cut off."""
        incidents = list(self.incidents)
        duration = self._end.duration if self._end else so_far or self._last_moment()
        if self._end is None and so_far is None:
            incidents += self._cut_off(duration)
        steps = self._judged_steps(incidents)
        start = self.start
        summary = Summary(
            exit_code=self._exit_code(steps, incidents),
            counts=verdicts.count(self.tests),
            tests=self.tests,
            incidents=incidents,
            id=start.id,
            version=start.version,
            command=start.command,
            plan=start.plan,
            started=start.started,
            duration=duration,
            cwd=start.cwd,
            commit=start.commit,
            branch=start.branch,
            machine=start.machine,
            steps=steps,
            notes=list(self._notes),
            samples=self._samples,
        )
        summary.reason = reason(summary)
        return summary

    def _last_moment(self) -> float:
        """The latest time that any event mentions."""
        moments = [each.start + each.duration for test in self.tests for each in test.attempts]
        moments += (began.at for began in self._running.values())
        moments += (sample.at for sample in self._samples[-1:])
        moments += (incident.at for incident in self.incidents)
        return max(moments, default=0.0)

    def _cut_off(self, end: float) -> Iterator[Incident]:
        if not self._running:
            yield Incident(kind="interrupted", phase="run", detail=_CUT_OFF, at=end)
        for began in self._running.values():
            test = self._test(began.test)
            yield Incident(
                kind="interrupted",
                phase="run",
                subject=test.id,
                detail=f"running for at least {show_duration(end - began.at)}, and then {_CUT_OFF}",
                module=test.module,
                step=test.step,
                round=test.round,
                worker=began.worker,
                at=began.at,
                until=end,
            )

    def _judged_steps(self, incidents: list[Incident]) -> list[Step]:
        by_step = defaultdict(list)
        for incident in incidents:
            by_step[incident.step, incident.round].append(incident)
        ends = [*self._first_tests[1:], len(self.tests)]
        return [
            replace(step, exit_code=verdicts.step_status(step, self.tests[first:end], by_step[step.name, step.round]))
            for step, first, end in zip(self.steps, self._first_tests, ends, strict=False)
        ]

    def _exit_code(self, steps: list[Step], incidents: list[Incident]) -> int:
        if self._end and self._end.signal and self._end.signal != signal.SIGINT:
            return 128 + self._end.signal
        from_incidents = verdicts.worst(map(verdicts.incident_status, incidents))
        statuses = [step.exit_code for step in steps]
        if not any(step.state == "ran" for step in steps):
            statuses.append(verdicts.NO_EVIDENCE)
        own_statuses = [step.runner_status for step in steps if step.runner == "exec" and step.runner_status]
        if self.start.plan is not None:
            statuses = [verdicts.RED if own_statuses else verdicts.plan_status(statuses)]
        elif own_statuses and from_incidents != verdicts.INTERRUPTED:
            return own_statuses[0]
        return verdicts.worst([*statuses, from_incidents])
