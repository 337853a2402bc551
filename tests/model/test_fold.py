"""From events to verdicts, a status and its reason."""

import pytest

from proctor._model import events
from proctor._model.gates import check_gates
from proctor._model.settings import Settings
from proctor._model.summary import Attempt, Incident, Machine, Sample, Step
from proctor._model.summary_builder import SummaryBuilder


def fold(*happenings, tests=("a", "b"), plan=None, ended=True, **step):
    step = Step(**{"runner": "pytest"} | step)
    state = SummaryBuilder(
        events.RunStarted(events.JOURNAL_FORMAT, "id", "1", "run", plan, 0.0, "/", None, None, Machine())
    )
    for event in (events.StepStarted(step), events.Selected([(name, "m.py") for name in tests]), *happenings):
        state.apply(event)
    if ended:
        state.apply(events.StepEnded(step))
        for gate in check_gates(state.latest_step(), state.latest_tests(), state.incidents):
            state.apply(events.Happened(gate))
        state.apply(events.RunEnded(1.0))
    return state.summary()


def attempt(test, verdict, **more):
    return events.Attempted(test, Attempt(verdict=verdict, **more))


def incident(kind, subject=None, phase="call", **more):
    return events.Happened(Incident(kind=kind, phase=phase, subject=subject, **more))


@pytest.mark.parametrize(
    ("attempts", "verdict", "flaky"),
    [
        ("failed passed", "passed", True),
        ("failed skipped", "failed", False),
        ("crashed xfailed", "crashed", False),
        ("timeout not_run", "timeout", False),
        ("crashed failed skipped", "failed", False),
        ("failed skipped passed", "passed", True),
        ("not_run skipped", "skipped", False),
    ],
)
def test_only_a_pass_makes_good_a_bad_attempt(attempts, verdict, flaky):
    [test] = fold(*(attempt(0, each) for each in attempts.split()), tests=["a"]).tests
    assert (test.verdict, test.flaky) == (verdict, flaky)


@pytest.mark.parametrize("verdict", ["failed", "crashed", "timeout", "skipped", "not_run"])
def test_a_quarantined_test_and_its_incidents_decide_nothing(verdict):
    summary = fold(
        events.Quarantined(0, "ticket 412", "2027-03-01"),
        attempt(0, verdict),
        incident("leak", "a", fatal=True),
        incident("gate", "a"),
        attempt(1, "passed"),
        settings=Settings(max_skipped=0),
    )
    assert (summary.exit_code, summary.reason) == (0, "")
    assert (summary.tests[0].verdict, summary.tests[0].quarantined) == (verdict, "ticket 412")


def test_a_quarantined_test_is_no_evidence():
    summary = fold(events.Quarantined(0, "why"), attempt(0, "passed"), tests=["a"])
    assert summary.exit_code == 10
    assert "quarantine" in summary.reason
    both = [events.Quarantined(0, "why"), attempt(0, "passed"), attempt(1, "passed")]
    assert fold(*both, settings=Settings(min_ran=2)).exit_code == 10


def test_quarantine_does_not_excuse_the_deadline():
    deadline = incident("timeout", "a", "run", fatal=True)
    assert fold(events.Quarantined(0, "why"), attempt(1, "passed"), deadline).exit_code == 1


@pytest.mark.parametrize(
    ("summary", "status", "reason"),
    [
        (
            fold(attempt(0, "failed", message="assert 1 == 2\nmore"), attempt(1, "crashed"), runner_status=1),
            1,
            "a failed: assert 1 == 2; 1 other test also ended badly",
        ),
        (fold(tests=[], runner_status=5), 5, "pytest collected no test"),
        (fold(tests=[], runner_status=5, name="gpu", plan="ci"), 10, "step gpu: pytest collected no test"),
        (fold(incident("error", detail="no such path"), tests=[], runner_status=4), 4, "no such path"),
        (fold(attempt(0, "passed"), tests=["a"], runner_status=7), 7, "pytest exited with status 7"),
        (fold(attempt(0, "skipped"), tests=["a"]), 10, "no test ran: all were skipped (1)"),
        (fold(attempt(0, "failed"), tests=["make"], runner="exec", runner_status=5), 5, "make failed"),
        (fold(attempt(0, "failed"), tests=["make"], runner="exec", runner_status=5, plan="ci"), 1, "make failed"),
        (
            fold(attempt(0, "failed"), attempt(0, "passed"), tests=["a"], settings=Settings(fail_flaky=True)),
            1,
            "a passed only on a retry, and --fail-flaky is set",
        ),
    ],
)
def test_a_run_that_is_not_green_says_why(summary, status, reason):
    assert (summary.exit_code, summary.reason) == (status, reason)


def test_a_journal_that_is_cut_off_names_the_running_tests():
    summary = fold(
        events.Began(0, "gw0", 1, 1.0),
        events.Began(1, "gw1", 2, 2.0),
        attempt(0, "passed", worker="gw0"),
        events.Sampled(Sample(at=9.0, pressure=0.0)),
        ended=False,
    )
    [stop] = summary.incidents
    assert (stop.kind, stop.subject, stop.worker) == ("interrupted", "b", "gw1")
    assert summary.reason.startswith("b: running for at least 7s")
