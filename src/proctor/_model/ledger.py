"""Folds a run's events into its summary, while it runs or from its journal."""

import signal
from collections import defaultdict

from msgspec.structs import replace

from proctor._model import events, verdicts
from proctor._model.summary import Incident, Sample, Step, Summary, TestResult

_CUT_OFF = "the journal stops before the run's end: the run is still going, or proctor was killed"


class Ledger:
    def __init__(self, start: events.RunStarted) -> None:
        self.start = start
        self.steps: list[Step] = []
        self.tests: list[TestResult] = []
        self.incidents: list[Incident] = []
        self._notes: list[str] = []
        self._samples: list[Sample] = []
        self._first_tests: list[int] = []  # for each step, where its tests begin
        self._leaks: dict[int, int] = {}  # by pid, the index of its incident
        self._end: events.RunEnded | None = None

    def apply(self, event: events.Event) -> None:
        match event:
            case events.Attempted():
                test = self.tests[self._first_tests[-1] + event.test]
                test.attempts.append(event.attempt)
                test.verdict = verdicts.verdict_of(test.attempts)
                test.flaky = len(test.attempts) > 1 and verdicts.is_flaky(test.attempts)
                test.line = event.line or test.line
            case events.Selected():
                step = self.steps[-1]
                self.tests += (
                    TestResult(id=name, verdict="not_run", step=step.name, round=step.round, module=module)
                    for name, module in event.tests
                )
            case events.StepStarted():
                self.steps.append(event.step)
                self._first_tests.append(len(self.tests))
            case events.StepEnded():
                self.steps[-1] = event.step
            case events.Happened(incident):
                self.incidents.append(incident)
                if incident.kind == "leak" and incident.processes:
                    self._leaks[incident.processes[0].pid] = len(self.incidents) - 1
            case events.LeakEnded() if event.pid in self._leaks:
                index = self._leaks.pop(event.pid)
                self.incidents[index] = replace(self.incidents[index], until=event.at)
            case events.ArtifactKept():
                self.steps[-1] = replace(self.steps[-1], artifacts=[*self.steps[-1].artifacts, event.artifact])
            case events.Rechecked():
                self.tests[event.test].alone = event.verdict
            case events.Noted() if event.text not in self._notes:
                self._notes.append(event.text)
            case events.Sampled():
                self._samples.append(event.sample)
            case events.RunEnded():
                self._end = event

    def latest_tests(self) -> list[TestResult]:
        return self.tests[self._first_tests[-1] :]

    def latest_step(self) -> Step:
        """The latest step, with its status as things stand."""
        step = self.steps[-1]
        own = [each for each in self.incidents if (each.step, each.round) == (step.name, step.round)]
        return replace(step, exit_code=verdicts.step_status(step, self.latest_tests(), own))

    def summary(self) -> Summary:
        incidents = list(self.incidents)
        if self._end is None:
            incidents.append(Incident(kind="interrupted", phase="run", detail=_CUT_OFF))
        steps = self._judged_steps(incidents)
        start = self.start
        return Summary(
            exit_code=self._exit_code(steps, incidents),
            counts=verdicts.count(self.tests),
            tests=self.tests,
            incidents=incidents,
            id=start.id,
            version=start.version,
            command=start.command,
            plan=start.plan,
            started=start.started,
            duration=self._end.duration if self._end else self._last_moment(),
            cwd=start.cwd,
            commit=start.commit,
            branch=start.branch,
            machine=start.machine,
            steps=steps,
            notes=self._notes,
            samples=self._samples,
        )

    def _last_moment(self) -> float:
        return max((each.start + each.duration for test in self.tests for each in test.attempts), default=0.0)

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
