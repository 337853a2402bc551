"""Looking things up in a summary: what belongs to each step, and which attempt decided a test."""

from typing import NamedTuple

from msgspec.structs import replace

from proctor._model import reasons, verdicts
from proctor._model.summary import BAD, Attempt, Incident, Step, Summary, TestResult


class Part(NamedTuple):
    """One step in one round, with its own tests and incidents."""

    step: Step
    tests: list[TestResult]
    incidents: list[Incident]


def split(summary: Summary) -> tuple[list[Part], list[Incident]]:
    """The parts of a run, and the incidents that belong to no step."""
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


def one_step(summary: Summary, name: str) -> Summary:
    """All the rounds of one step of a plan, as a run of their own."""
    steps = [step for step in summary.steps if step.name == name]
    if not steps:
        return summary  # the run ended before it, and this tells why
    tests = [test for test in summary.tests if test.step == name]
    part = replace(
        summary,
        exit_code=verdicts.plan_status(map(verdicts.pytest_status, steps)),
        counts=verdicts.count(tests),
        tests=tests,
        steps=steps,
        incidents=[incident for incident in summary.incidents if incident.step == name],
    )
    return replace(part, reason=reasons.reason(part))


def deciding_attempt(test: TestResult) -> Attempt:
    for attempt in reversed(test.attempts):
        if attempt.verdict == test.verdict:
            return attempt
    return Attempt(verdict=test.verdict)


def last_bad_attempt(test: TestResult) -> Attempt:
    """What went wrong with a bad or a flaky test."""
    return next((each for each in reversed(test.attempts) if each.verdict in BAD), deciding_attempt(test))


def is_repeated(summary: Summary) -> bool:
    return any(step.round > 1 or step.settings.until_fail for step in summary.steps)


def by_urgency(incidents: list[Incident]) -> list[int]:
    """The incidents' indexes. Bursts, which explain the others, come first, and those that fail nothing last."""

    def rank(index: int) -> tuple[bool, ...]:
        each = incidents[index]
        return each.kind != "burst", each.kind == "leak" and not each.fatal, each.quarantined, each.phase != "run"

    return sorted(range(len(incidents)), key=rank)
