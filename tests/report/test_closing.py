import re

import pytest
from report.builders import Run, closing, failure, leak, summary_of

from proctor._model.bursts import find_bursts
from proctor._model.summary import Activity, Artifact, Attempt, Incident, ModuleResult, Shard
from proctor._report.html import run_page
from proctor._report.junit.suites import junit_xml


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
def test_a_failure_is_printed_once_by_the_runner_or_by_proctor(reported, full, shown):
    broken = ModuleResult(id="b.py", verdict="failed", detail="ImportError: rig")
    error = Incident(kind="error", phase="collect", subject="b.py", report="ImportError: rig")
    tests = {"a::1": failure(output={"stdout": "marker 42\n"})}
    text = closing(summary_of(tests, reported=reported, modules=[broken], incidents=[error]), full=full)
    assert [text.count(each) for each in ("traceback of", "marker 42", "ImportError: rig")] == [shown] * 3


def test_a_burst_comes_first_and_has_one_report_for_each_signature():
    names = [f"m{n % 4}.py::t{n}" for n in range(200)]
    crashes = [crash(name, at=50 + n / 200) for n, name in enumerate(names)]
    crashes[7] = crash(names[7], at=50.1, signal="SIGBUS", detail="died of SIGBUS")
    summary = summary_of(dict.fromkeys([*names, "z.py::early"], "crashed"), incidents=[crash("z.py::early"), *crashes])
    summary.incidents += find_bursts(summary)
    text = closing(summary)
    assert text.startswith("--- burst")
    assert text.count("likely one cause") == 1
    assert re.findall("stack of (.*)", text) == [names[0], names[7], "z.py::early"]
    assert "198 more with the same signature" in text
    assert len(text.splitlines()) < 80
    assert all(name in closing(summary, full=True) for name in names)


def test_many_leaks_stay_readable():
    leaks = [leak(f"a::t{n}", f"telemetry --port {9000 + n}", pid=n + 1) for n in range(500)]
    summary = summary_of({"a::t": "passed"}, incidents=[*leaks, leak("rig", "sleep 100", at=1, until=13)])
    text = closing(summary)
    assert len(text.splitlines()) < 25
    assert "telemetry --port 9000" in text
    assert "left by a::t0 (pid 1)" in text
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


def test_rechecks_history_and_notes():
    summary = summary_of({"a::1": "failed"}, reported=True)
    summary.tests[0].alone, summary.notes = "passed", ["coverage was lost"]
    lines = words(closing(summary, history={"a::1": "known to be flaky"}))
    assert {"failed passed a::1", "a::1: known to be flaky"} <= set(lines)
    assert lines[-2] == "proctor: note: coverage was lost"


def test_repeats_give_rates_with_intervals_and_logs():
    run = Run()
    for round in range(1, 11):
        tests = {"a::steady": "passed", "a::shaky": "failed" if round in (3, 7) else "passed"}
        run.step(tests, round=round, log=f"round-{round}.log", reported=True)
    text = closing(run.summary())
    assert "2/10 20% 2.5% to 56% 3, 7 a::shaky" in words(text)
    assert "still possible" not in text
    assert "a::steady" not in text
    assert all(f"round-{round}.log" in text for round in range(1, 11))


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
    assert re.findall(r"a::t(\d)", text.partition("timings in seconds")[2]) == [str(n) for n in range(len(seconds))]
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
    assert "\x1b" not in text
    assert "\nproctor: green" not in text
    assert len(text) < 2000


def test_a_shard_says_which_gates_it_leaves_to_the_merge():
    summary = summary_of({"a::1": "passed"}, shard=Shard(index=1, count=2, selected=9), settings={"min_ran": 5})
    assert "`proctor merge` holds all of them together to --min-ran\n" in closing(summary)


def test_green_rounds_say_what_rate_they_leave_possible():
    run = Run()
    for round in range(1, 31):
        run.step({"a::steady": "passed"}, round=round)
    assert closing(run.summary()).startswith("No test failed in 30 rounds; a failure rate of up to 12% is still")


COVERAGE = Incident(kind="error", phase="shutdown", detail="coverage is below 99%", report="TOTAL 4 1 75%")
RUNNING = Incident(kind="interrupted", phase="call", subject="a::1", detail="had run for 40s", report="in poll_rig()")
BUILD = Attempt(verdict="failed", message="exited with status 2", output={"output": "foo.c:42: no such type\n"})


@pytest.mark.parametrize(
    ("tests", "fields", "said", "quoted"),
    [
        ({"a::1": "passed"}, {"runner_status": 1, "incidents": [COVERAGE]}, "coverage is below 99%", "TOTAL 4 1"),
        ({"a::1": []}, {"incidents": [RUNNING]}, "had run for 40s", "poll"),
        ({"make": BUILD}, {"runner": "exec", "runner_status": 2}, "exited with status 2", "no such type"),
        ({"a::1": "passed"}, {"runner_status": 7}, "exited with status 7", ""),
    ],
)
def test_every_view_says_why_a_run_is_not_green(github, tests, fields, said, quoted):
    summary = summary_of(tests, **fields)
    views = [closing(summary, full=True), github.read_text(), b"".join(junit_xml(summary)).decode()]
    assert [(said in view, quoted in view) for view in views] == [(True, True)] * 3
    assert said in closing(summary)
    assert said in run_page(summary).decode()


def test_output_that_stands_just_above_is_not_quoted_again():
    assert "TOTAL" not in closing(summary_of({"a::1": "passed"}, runner_status=1, incidents=[COVERAGE]))
    run = Run(plan="ci").step({"build": BUILD}, name="build", runner="exec", runner_status=2)
    assert "no such type" not in closing(run.summary())
    assert "no such type" in closing(run.step({"a::1": "passed"}, name="unit").summary())


def test_a_test_that_was_cut_short_is_not_among_those_that_never_began():
    text = closing(summary_of({"a::1": [], "a::2": []}, incidents=[RUNNING]))
    assert text.startswith("--- interrupted in call: a::1 ---")
    assert text.partition("--- 1 test not run")[2].split()[1] == "a::2"


def test_quarantined_tests_take_one_line_and_are_counted_apart(github):
    quarantined = {"a::1": ("ticket 412", "2099-01-01"), "a::2": ("ticket 9",)}
    summary = summary_of({"a::1": "failed", "a::2": "passed", "a::3": "passed"}, quarantined=quarantined, reported=True)
    assert closing(summary).splitlines() == [
        "proctor: quarantined: a::1 (1 failed): ticket 412, until 2099-01-01; a::2 (1 passed): ticket 9",
        "proctor: green: 1 passed, 2 quarantined in 2.5s",
    ]
    assert "| a::1 | failed | ticket 412, until 2099-01-01 |" in github.read_text()


def test_many_quarantined_tests_stay_on_one_line_until_the_full_report():
    quarantined = {f"a::t{n}": (f"ticket {n % 10}",) for n in range(200)}
    summary = summary_of(dict.fromkeys([*quarantined, "a::sound"], "passed"), quarantined=quarantined)
    line, _ = closing(summary).splitlines()
    assert len(line) < 250
    assert set(re.findall(r"a::t\d+", closing(summary, full=True))) == set(quarantined)


def test_timings_lead_with_where_the_time_went():
    tests = {f"a::t{n}": Attempt(verdict="passed", worker="gw0", duration=0.25, cpu=0.25) for n in range(8)}
    tests["a::long"] = Attempt(verdict="passed", worker="gw1", duration=8, cpu=1, cpu_wait=1, memory=300 << 20)
    summary = summary_of(tests, collection_duration=1.5, fixture_durations={"quick": 0.1, "database": 3})
    overview, _, table = closing(summary, timings=True).partition("timings in seconds")
    lines = words(overview)
    assert lines[2] == "8.00 a::long"
    assert lines.index("3.00 database") < lines.index("0.10 quick")
    assert "The run took 2.5s: 1.5s collecting, and 10s in 9 tests over 2 workers." in lines
    assert re.search("spent 60% of their time waiting .* 10% more waiting for a CPU", overview)
    assert "a::long limits -n: it alone takes 8s of the tests' 10s, so more than 2 workers" in overview
    assert "8.00 1.00 1.00 300M 0" in " ".join(words(table))
    del tests["a::long"]
    assert "limits -n" not in closing(summary_of(tests, cpus=4), timings=True)


def test_a_workers_growth_is_laid_on_the_tests_that_added_it():
    tests = {f"a::drips[{n}]": Attempt(verdict="passed", memory_gained=1 << 20) for n in range(100)}
    tests |= {"a::hoards": Attempt(verdict="passed", memory_gained=60 << 20), "a::last": "crashed"}
    over = Incident(kind="memory", phase="call", subject="a::last", detail="used 210M", report="python: 210M")
    lines = words(closing(summary_of(tests, incidents=[over])))
    assert lines[0].startswith("--- memory in call: a::last ---")
    assert lines[-4:-2] == ["100M a::drips", "60M a::hoards"]
    assert lines[-1].startswith("proctor: red: 1 crashed, 101 passed in")
