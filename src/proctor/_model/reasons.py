"""Why a run is not green, in one sentence."""

from collections.abc import Iterator, Sequence

from proctor._model import verdicts
from proctor._model.signatures import first_line
from proctor._model.summary import BAD, Incident, Step, Summary, TestResult
from proctor._model.text import plural, shorten, signal_name

_LONGEST = 500
_VERBS = {"failed": "failed", "crashed": "crashed", "timeout": "timed out"}
_RUNNER_STATUSES = {
    verdicts.INTERRUPTED: "was interrupted",
    verdicts.INTERNAL_ERROR: "had an internal error",
    verdicts.USAGE_ERROR: "refused its arguments or its configuration",
    verdicts.NOTHING_COLLECTED: "collected no test",
}


def reason(summary: Summary) -> str:
    """Empty for a green run. Of several causes it gives the one that decides the status."""
    if summary.exit_code == verdicts.GREEN:
        return ""
    causes = list(_causes(summary))
    statuses = [status for status, _ in causes]
    stopped = summary.exit_code > 128 and verdicts.INTERRUPTED in statuses
    decisive = verdicts.INTERRUPTED if stopped else summary.exit_code
    decisive = decisive if decisive in statuses else verdicts.worst(statuses)
    otherwise = f"stopped by {signal_name(summary.exit_code - 128)}" if summary.exit_code > 128 else "no step ran"
    return shorten(next((text for status, text in causes if status == decisive), otherwise), _LONGEST)


def _causes(summary: Summary) -> Iterator[tuple[int, str]]:
    """Each with the status that it leads to, the more telling first."""
    incidents = [each for each in summary.incidents if not each.quarantined]
    tests = [test for test in summary.tests if not test.quarantined]
    steps = {(step.name, step.round): step for step in summary.steps}

    if stops := [each for each in incidents if each.kind == "interrupted"]:
        yield verdicts.INTERRUPTED, _about(min(stops, key=lambda each: each.subject is None))
    if bad := [test for test in tests if test.verdict in BAD]:
        step = steps.get((bad[0].step, bad[0].round))
        yield step.runner_status if step and step.runner == "exec" and step.runner_status else 1, _about_tests(bad)
    for incident in incidents:
        step = steps.get((incident.step, incident.round))
        if incident.kind == "error" and step and step.runner_status:  # it says why the runner gave that status
            yield step.runner_status, _about(incident)
        if incident.kind != "interrupted" and (status := verdicts.incident_status(incident)):
            yield status, _about(incident)
    for test in tests:
        if test.flaky and (step := steps.get((test.step, test.round))) and step.settings.fail_flaky:
            yield verdicts.RED, f"{test.id} passed only on a retry, and --fail-flaky is set"
    for step in summary.steps:
        for status, text in _step_causes(step):
            yield status, f"step {step.name}: {text}" if step.name else text
    if unrun := sum(test.verdict == "not_run" for test in tests):
        yield verdicts.NO_EVIDENCE, f"{plural(unrun, 'selected test')} never ran"


def _step_causes(step: Step) -> Iterator[tuple[int, str]]:
    for module in step.modules:
        if module.verdict == "failed":
            yield step.runner_status or verdicts.RED, f"{module.id} could not be collected"
    if step.state == "not_run":
        yield verdicts.NO_EVIDENCE, f"it did not run: {step.reason}"
    if (status := step.runner_status) and step.runner == "exec":
        yield status, f"the command exited with status {status}"
    elif status:
        yield status, step.reason or f"{step.runner} {_RUNNER_STATUSES.get(status, f'exited with status {status}')}"


def _about(incident: Incident) -> str:
    subject = incident.subject or (incident.step and f"step {incident.step}")
    detail = first_line(incident.detail) or incident.kind
    return f"{subject}: {detail}" if subject and subject not in detail.split() else detail


def _about_tests(bad: Sequence[TestResult]) -> str:
    test = bad[0]
    message = next((first_line(each.message) for each in reversed(test.attempts) if each.verdict in BAD), "")
    verb = _VERBS[test.verdict]
    outcome = message if message.startswith(verb) else f"{verb}: {message}".removesuffix(": ")
    text = f"{test.id} {shorten(outcome, 200)}"
    return f"{text}; {plural(len(bad) - 1, 'other test')} also ended badly" if bad[1:] else text
