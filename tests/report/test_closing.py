import re

import pytest
from report.builders import Run, closing, failure, leak, summary_of

from proctor._model.bursts import find_bursts
from proctor._model.summary import Activity, Artifact, Attempt, Incident, ModuleResult, Shard


def crash(subject, **fields):
    fields = {"detail": "died of SIGSEGV", "signal": "SIGSEGV", "report": f"stack of {subject}"} | fields
    return Incident(kind="crash", phase="call", subject=subject, module=subject.partition("::")[0], **fields)


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("tests", "fields", "line"),
    [
        ({"a::1": "passed", "a::2": "skipped"}, {}, "green: 1 passed, 1 skipped in 2.5s"),
        ({"a::1": "passed", "a::2": "failed"}, {}, "red: 1 failed, 1 passed in 2.5s (status 1, run r1)"),
        ({}, {"runner_status": 5}, "nothing collected: no tests in 2.5s (status 5, run r1)"),
        ({}, {"runner_status": 4, "gated": False}, "usage error: no tests in 2.5s (status 4, run r1)"),
        ({"a": "failed"}, {"runner": "exec", "runner_status": 5}, "red: 1 failed in 2.5s (status 5, run r1)"),
        ({}, {"shard": Shard(index=2, count=3, selected=1)}, "green: no tests in 2.5s (shard 2/3)"),
    ],
)
def test_where_the_runner_said_it_all_the_verdict_is_the_only_line(tests, fields, line):
    assert closing(summary_of(tests, reported=True, **fields)) == f"proctor: {line}\n"


def test_a_mode_that_runs_no_test_prints_nothing():
    assert closing(summary_of({"a::1": []}, gated=False)) == ""


def test_the_verdict_says_why_a_run_of_passing_tests_is_red():
    stuck = Incident(kind="timeout", phase="shutdown", detail="no exit after 1m", report="heartbeat()", fatal=True)
    lines = closing(summary_of({"a::1": "passed"}, incidents=[stuck])).splitlines()
    assert lines[0].startswith("--- timeout in shutdown ---")
    assert lines[1:] == [
        "no exit after 1m",
        "  heartbeat()",
        "",
        "proctor: red: 1 passed, 1 timeout in 2.5s (status 1, run r1)",
    ]


@pytest.mark.parametrize(("reported", "full", "shown"), [(True, False, 0), (False, False, 1), (True, True, 1)])
def test_a_failure_is_told_once_by_the_runner_or_by_proctor(reported, full, shown):
    broken = ModuleResult(id="b.py", verdict="failed", detail="ImportError: rig")
    error = Incident(kind="error", phase="collect", subject="b.py", report="ImportError: rig")
    tests = {"a::1": failure(output={"stdout": "marker 42\n"})}
    text = closing(summary_of(tests, reported=reported, modules=[broken], incidents=[error]), full=full)
    assert [text.count(each) for each in ("traceback of", "marker 42", "ImportError: rig")] == [shown] * 3


def test_a_burst_comes_first_and_tells_one_story_for_each_signature():
    names = [f"m{n % 4}.py::t{n}" for n in range(200)]
    crashes = [crash(name, at=50 + n / 200) for n, name in enumerate(names)]
    crashes[7] = crash(names[7], at=50.1, signal="SIGBUS", detail="died of SIGBUS")
    summary = summary_of(dict.fromkeys([*names, "z.py::early"], "crashed"), incidents=[crash("z.py::early"), *crashes])
    summary.incidents += find_bursts(summary)
    text = closing(summary)
    assert text.startswith("--- burst") and text.count("likely one cause") == 1
    assert re.findall("stack of (.*)", text) == [names[0], names[7], "z.py::early"]
    assert "198 more with the same signature" in text and len(text.splitlines()) < 80
    assert all(name in closing(summary, full=True) for name in names)


def test_many_leaks_stay_readable():
    leaks = [leak(f"a::t{n}", f"telemetry --port {9000 + n}", pid=n + 1) for n in range(500)]
    summary = summary_of({"a::t": "passed"}, incidents=[*leaks, leak("rig", "sleep 100", at=1, until=13)])
    text = closing(summary)
    assert len(text.splitlines()) < 25
    assert "telemetry --port 9000" in text and "left by a::t0 (pid 1)" in text
    assert "sleep 100\n  left by rig (pid 77, lived on for 12s)" in text
    assert text.endswith("proctor: green: 1 passed, 501 leaks in 2.5s\n")
    assert closing(summary, full=True).count("left by") == 501


def test_every_attempt_is_shown():
    attempts = [Attempt(verdict="crashed", phase="setup", message="died of SIGKILL", worker="gw1"), failure(), "passed"]
    text = closing(summary_of({"a::1": attempts}))
    assert words(text)[1:5] == [
        "flaky: a::1",
        "attempt 1: crashed in setup on gw1 after 0s: died of SIGKILL",
        "attempt 2: failed after 0s: assert 1 == 2",
        "attempt 3: passed after 0s",
    ]
    assert text.endswith("green: 1 passed, 1 flaky in 2.5s\n")


def test_many_tests_not_run_are_counted_by_module():
    tests = {"a.py::bad": "failed"} | {f"{module}::t{n}": [] for module in ("a.py", "b.py") for n in range(2000)}
    assert words(closing(summary_of(tests, reported=True)))[1:3] == ["2,000 of a.py", "2,000 of b.py"]


def test_rechecks_remarks_and_notes():
    summary = summary_of({"a::1": "failed"}, reported=True)
    summary.tests[0].alone, summary.notes = "passed", ["coverage was lost"]
    lines = words(closing(summary, remarks={"a::1": "known to be flaky"}))
    assert {"failed passed a::1", "a::1: known to be flaky"} <= set(lines)
    assert lines[-2] == "proctor: note: coverage was lost"


def test_repeats_give_rates_with_intervals_and_logs():
    run = Run()
    for round in range(1, 11):
        tests = {"a::steady": "passed", "a::shaky": "failed" if round in (3, 7) else "passed"}
        run.step(tests, round=round, log=f"round-{round}.log", reported=True)
    text = closing(run.summary())
    assert "2/10 20.0% 2.5% to 55.6% 3, 7 a::shaky" in words(text)
    assert "still possible" not in text
    assert "a::steady" not in text and all(f"round-{round}.log" in text for round in range(1, 11))


@pytest.mark.parametrize(
    ("seconds", "slows"), [([0.5, 1, 2, 4], True), ([4, 1, 1, 1], False), ([0.001, 0.002, 0.004], False)]
)
def test_timings_show_a_start_up_that_slows(seconds, slows):
    spans = [[Activity(kind="span", name="start-up", start=n, duration=each)] for n, each in enumerate(seconds)]
    tests = {
        f"a::t{n}": Attempt(verdict="passed", start=n, duration=5, cpu=1, cpu_wait=0.5, leaks_alive=n, activities=span)
        for n, span in reversed(list(enumerate(spans)))
    }
    text = closing(summary_of(tests), timings=True)
    assert re.findall(r"a::t(\d)", text) == [str(n) for n in range(len(seconds))]
    assert ("'start-up' slowed from 0.5s to 4s over 4 tests, while the leaks alive grew from 0 to 3" in text) == slows
    assert ("slowed" in text) == slows == ("5.00 1.00 0.50 2 2.00 ########## a::t2" in words(text))


def test_a_plan_ends_with_its_steps():
    run = Run(plan="gpu").step(name="build", runner="exec", state="skipped", reason="PREBUILT is set")
    run.step({"a::1": "passed"}, name="unit", duration=3, artifacts=[Artifact(path="b.json", sha256="ab12", size=1234)])
    run.step({"lint": failure("exit status 4")}, name="lint", runner="exec", runner_status=4, duration=1)
    lines = words(closing(run.summary()))
    assert "b.json 1,234 ab12" in lines
    assert lines[-5:-2] == ["build skipped PREBUILT is set", "unit green 3s 1 passed", "lint red 1s exit status 4"]


def test_an_id_stays_on_its_line():
    text = closing(summary_of({"a::t[\nproctor: green\x1b[2K" + "x" * 200_000: "failed"}))
    assert "\x1b" not in text and "\nproctor: green" not in text and len(text) < 2000


def test_a_shard_says_which_gates_it_leaves_to_the_merge():
    summary = summary_of({"a::1": "passed"}, shard=Shard(index=1, count=2, selected=9), settings={"min_ran": 5})
    assert "`proctor merge` holds all of them together to --min-ran\n" in closing(summary)


def test_green_rounds_say_what_rate_they_leave_possible():
    run = Run()
    for round in range(1, 31):
        run.step({"a::steady": "passed"}, round=round)
    assert closing(run.summary()).startswith("No test failed in 30 rounds; a failure rate of up to 11.6% is still")
