"""Reads proctor's own summaries."""

from proctor._history.identity import key_of, plain_id
from proctor._history.results import (
    FAILED,
    PASSED,
    RETRIED,
    SKIPPED,
    Facts,
    Result,
    Sink,
    is_plausible,
    mode,
    origin_of,
)
from proctor._model.bursts import bursts_with_deaths
from proctor._model.summary import BAD, Step, Summary, TestResult


def read_summary(summary: Summary, sink: Sink) -> Facts:
    results: list[Result] = []
    ids = {}

    def add(test_id: str, outcome: int, message: str) -> None:
        key = key_of(test_id)
        ids[key] = plain_id(test_id)
        results.append((key, outcome, message, len(results)))  # no entry is a retry of another

    for test in summary.tests:
        if test.verdict != "not_run":
            add(test.id, *_outcome(test))
    for step in summary.steps:
        for module in step.modules:
            add(module.id, FAILED if module.verdict == "failed" else SKIPPED, module.message)
    sink(results, ids)

    facts = Facts("summary", origin=origin_of_summary(summary), commit=summary.commit)
    facts.time = summary.started if is_plausible(summary.started) else None
    facts.conditions = _conditions(summary.steps)
    if summary.branch:
        facts.labels["branch"] = summary.branch
    if facts.time and any(incident.kind == "burst" for incident in summary.incidents):
        facts.bursts = list(bursts_with_deaths(summary))
        for burst, _ in facts.bursts:
            burst.at += summary.started
    return facts


def origin_of_summary(summary: Summary) -> str | None:
    """When its first step began, which is also the first timestamp in its JUnit file."""
    began = summary.started + (summary.steps[0].start if summary.steps else 0.0)
    return origin_of(began) if is_plausible(began) else None


def _outcome(test: TestResult) -> tuple[int, str]:
    if test.verdict == "skipped":
        return SKIPPED, test.attempts[-1].message if test.attempts else ""
    if test.verdict not in BAD and not test.flaky:
        return PASSED, ""
    bad = (each.message or each.signal or each.verdict for each in reversed(test.attempts) if each.verdict in BAD)
    return FAILED if test.verdict in BAD else PASSED | RETRIED, next(bad, "")


def _conditions(steps: list[Step]) -> dict[str, str]:
    """Those on which all the steps that ran tests agree."""
    suites = [step for step in steps if step.state == "ran" and step.runner != "exec"]
    seen = {
        "mode": {mode(step.workers > 1) for step in suites},
        "python": {".".join(step.python.split(".")[:2]) for step in suites},
        "cpus": {str(step.cpus or "") for step in suites},
    }
    return {name: values.pop() for name, values in seen.items() if len(values) == 1 and "" not in values}
