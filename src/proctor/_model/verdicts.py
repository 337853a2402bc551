"""From what happened to verdicts and exit statuses. All of it is pure."""

from collections import Counter
from collections.abc import Iterable, Sequence

from proctor._model.summary import BAD, VERDICTS, Attempt, Incident, Step, TestResult, Verdict

GREEN, RED, INTERRUPTED, INTERNAL_ERROR, USAGE_ERROR, NOTHING_COLLECTED, NO_EVIDENCE = 0, 1, 2, 3, 4, 5, 10

_OTHER = -1
_PRECEDENCE = (USAGE_ERROR, INTERNAL_ERROR, INTERRUPTED, _OTHER, RED, NO_EVIDENCE, NOTHING_COLLECTED, GREEN)
_PASSES = ("passed", "xpassed")


def verdict_of(attempts: Sequence[Attempt]) -> Verdict:
    """The last attempt decides, but only a pass makes good a bad one: a retry that skips or is cut short does not."""
    verdict: Verdict = "not_run"
    for attempt in attempts:
        if (
            attempt.verdict in _PASSES
            or attempt.verdict in BAD
            or (attempt.verdict != "not_run" and verdict not in BAD)
        ):
            verdict = attempt.verdict
    return verdict


def is_flaky(attempts: Sequence[Attempt]) -> bool:
    return verdict_of(attempts) in _PASSES and any(attempt.verdict in BAD for attempt in attempts)


def count(tests: Iterable[TestResult]) -> dict[Verdict, int]:
    found = Counter(test.verdict for test in tests)
    return {verdict: found[verdict] for verdict in VERDICTS}


def worst(statuses: Iterable[int]) -> int:
    """The status that wins where several apply."""
    return min(statuses, key=lambda s: _PRECEDENCE.index(s if s in _PRECEDENCE else _OTHER), default=GREEN)


def incident_status(incident: Incident) -> int:
    if incident.quarantined:
        return GREEN
    if incident.kind == "gate":
        return NO_EVIDENCE
    if incident.kind == "interrupted":
        return INTERRUPTED
    return RED if incident.fatal else GREEN


def step_status(step: Step, tests: Sequence[TestResult], incidents: Iterable[Incident]) -> int:
    """The status of one step in one round, given its own tests and incidents."""
    statuses = [incident_status(incident) for incident in incidents]
    if step.state != "ran":
        return worst([*statuses, GREEN if step.state == "skipped" else NO_EVIDENCE])
    if step.runner == "exec" and step.runner_status and INTERRUPTED not in statuses:
        return step.runner_status  # pytest's order of statuses does not apply to a command's
    tests = [test for test in tests if not test.quarantined]
    if any(test.verdict in BAD or (test.flaky and step.settings.fail_flaky) for test in tests):
        statuses.append(RED)
    if any(module.verdict == "failed" for module in step.modules):
        statuses.append(RED)
    if step.gated and any(test.verdict == "not_run" for test in tests):
        statuses.append(NO_EVIDENCE)
    return worst([*statuses, step.runner_status])


def pytest_status(step: Step) -> int:
    """A step's status, to be read with pytest's meanings. A command's own 2, 5 or 10 has none of them, and is red."""
    return RED if step.runner == "exec" and step.runner_status else step.exit_code


def plan_status(statuses: Iterable[int]) -> int:
    """A plan exits 0, 1 or 10. A step that collected nothing is no evidence, and any other bad status is red."""
    simple = {GREEN: GREEN, NOTHING_COLLECTED: NO_EVIDENCE, NO_EVIDENCE: NO_EVIDENCE}
    return worst(simple.get(status, RED) for status in statuses)
