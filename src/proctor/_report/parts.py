"""A summary taken apart by step and round, and the few facts that every view words alike."""

from typing import NamedTuple

from proctor._model.summary import Attempt, Incident, Step, Summary, TestResult
from proctor._report.text import one_line


class Part(NamedTuple):
    step: Step
    tests: list[TestResult]
    incidents: list[Incident]


def split(summary: Summary) -> tuple[list[Part], list[Incident]]:
    """Each step with what is its own, and the incidents that belong to no step."""
    parts = [Part(step, [], []) for step in summary.steps]
    by_key = {(part.step.name, part.step.round): part for part in parts}
    for test in summary.tests:
        if (part := by_key.get((test.step, test.round))) is None:  # `steps` is optional in the format
            part = by_key[test.step, test.round] = Part(Step(name=test.step, round=test.round, runner="pytest"), [], [])
            parts.append(part)
        part.tests.append(test)
    loose: list[Incident] = []
    for incident in summary.incidents:
        part = by_key.get((incident.step, incident.round))
        (part.incidents if part else loose).append(incident)
    return parts, loose


def deciding_attempt(test: TestResult) -> Attempt:
    for attempt in reversed(test.attempts):
        if attempt.verdict == test.verdict:
            return attempt
    return Attempt(verdict=test.verdict)


def is_repeated(summary: Summary) -> bool:
    return any(step.round > 1 or step.settings.until_fail for step in summary.steps)


def place(step: str | None, round: int, repeated: bool) -> str:
    """Such as "unit, round 2"; empty in a run of one step."""
    return ", ".join(filter(None, [one_line(step or ""), f"round {round}" if repeated else ""]))


def headline(incident: Incident) -> str:
    """Such as "timeout in setup: test_a.py::test_b"."""
    kind = (
        incident.kind if incident.phase == "run" or incident.kind == "leak" else f"{incident.kind} in {incident.phase}"
    )
    return f"{kind}: {one_line(incident.subject)}" if incident.subject else kind
