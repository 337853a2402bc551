"""Puts a crash or a timeout down to a test, a fixture, a module or nothing in particular."""

from proctor._model.summary import BAD, Incident
from proctor._protocol.replay import MissingReport
from proctor._worker import events
from proctor._worker.clock import Now
from proctor._worker.progress import Progress
from proctor._worker.snapshot import Snapshot
from proctor._worker.states import Collecting, Running


def assign(incident: Incident, seen: Snapshot, progress: Progress, root: str) -> None:
    """Fill in the incident's place. Where it is a test's, that test's attempt gets the verdict.

    Only then is the incident not fatal: the verdict makes the run red, and a retry may mend that.
    """
    state, fixture = progress.state, progress.fixture
    incident.phase, incident.subject, incident.fatal = state.phase, progress.subject, True
    incident.report, incident.processes = seen.text(), seen.processes
    if isinstance(state, Collecting):
        incident.module = state.module or ""
    elif isinstance(state, Running):
        incident.module = state.test.test.module
        state.whole_due = None  # what follows an interruption gets a limit of its own
    if fixture and fixture.phase == "teardown":
        incident.subject, incident.phase = fixture.name, "teardown"
        if isinstance(state, Running):
            state.test.excuses_teardown = True
    elif isinstance(state, Running) and state.test.last_reported == "teardown" and not state.in_phase:
        incident.subject, incident.phase = None, "run"
    elif isinstance(state, Running):
        incident.fatal, attempt = False, state.test.attempt
        if fixture:
            incident.detail += f", in the fixture {fixture.name}"
            progress.events.append(events.FixtureTried(fixture.name, state.test.test, incident.detail))
            progress.fixture = None
        attempt.signal = incident.signal
        if attempt.verdict not in BAD:  # the first bad phase decides
            attempt.verdict, attempt.phase = "timeout" if incident.kind == "timeout" else "crashed", incident.phase
            attempt.message, attempt.detail = incident.detail, incident.report
            attempt.file, attempt.line = seen.innermost_place(progress.pid, root)


def end_test(
    incident: Incident, seen: Snapshot, progress: Progress, status: int | None, now: Now
) -> list[events.TestEnded]:
    """End the test, if any, in which the process died or was killed. `incident` has been through `assign`."""
    if (running := progress.running) is None:
        return []
    attempt = running.attempt
    if incident.fatal and progress.state.phase == "setup":
        progress.forget_test(running)
        return []
    if incident.fatal:
        missing = None if running.last_reported == "teardown" else MissingReport("teardown", None)
        return [progress.end_test(running, complete=True, missing=missing)]
    seconds = max(0.0, (incident.at or now.elapsed) - attempt.start - attempt.duration)
    attempt.duration += seconds
    running.output = seen.output
    if attempt.verdict == "crashed" and not incident.signal:
        attempt.status = status
    phase = progress.state.phase
    assert phase == "setup" or phase == "call" or phase == "teardown"
    text = f"{incident.detail}; see proctor's report"
    missing = MissingReport(phase, "timeout" if incident.kind == "timeout" else "crashed", text, seconds)
    return [progress.end_test(running, complete=True, missing=missing)]
