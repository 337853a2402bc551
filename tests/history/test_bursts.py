import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor._history.readers.bursts import signal_in
from proctor._model.bursts import Death, clusters, find_bursts
from proctor._model.summary import Attempt, Incident, Summary, TestResult

ABORT = "subprocess.CalledProcessError: Command 'tool' died with <Signals.SIGABRT: 6>."


def run_with(deaths, others=()):
    """Deaths are (time, module); others are (start, end, module, verdict)."""
    incidents = [
        Incident(kind="crash", phase="call", detail=f"pid {n} died", signal="SIGABRT", module=module, at=at)
        for n, (at, module) in enumerate(deaths)
    ]
    tests = [
        TestResult(id="t", verdict=v, module=module, attempts=[Attempt(verdict=v, start=start, duration=end - start)])
        for start, end, module, v in others
    ]
    return Summary(exit_code=1, counts={}, incidents=incidents, tests=tests)


@pytest.mark.parametrize(
    "times, modules, bursts",
    [
        ([0, 0.5, 1, 1.5, 2], "aabbc", 1),
        ([0, 0.5, 1, 1.5, 2.01], "aabbc", 0),
        ([0, 0.1, 0.2, 0.3], "abcd", 0),
        ([0, 0.1, 0.2, 0.3, 0.4, 0.5], "aaabbb", 0),
        ([n / 10 for n in range(100)], "abc" + "c" * 94 + "def", 1),
        ([0, 0, 0, 0, 0, 9, 9, 9, 9, 9], "aabbcaabbc", 2),
    ],
)
def test_five_deaths_in_two_seconds_in_three_modules(times, modules, bursts):
    assert len(find_bursts(run_with(zip(times, modules, strict=True)))) == bursts


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 16), st.sampled_from("abcd")), max_size=12))
def test_a_burst_is_found_exactly_when_some_window_qualifies(events):
    windows = ([module for at, module in events if start <= at <= start + 4] for start in range(17))
    expected = any(len(window) >= 5 and len(set(window)) >= 3 for window in windows)
    assert bool(clusters(Death(at / 2, module, "", "SIGSEGV", "") for at, module in events)) == expected


def test_a_crash_without_a_signal_is_no_death():
    summary = run_with(zip([0] * 5, "aabbc", strict=True))
    summary.incidents[0].signal = None
    assert find_bursts(summary) == []


def test_the_report_groups_by_signature_and_names_who_was_spared():
    others = [
        (9, 20, "long", "passed"),
        (10, 11, "wrong", "failed"),
        (0, 1, "early", "passed"),
        (10, 10, "s", "skipped"),
    ]
    (burst,) = find_bursts(run_with(zip([10, 10.1, 10.2, 10.3, 11], "aabbc", strict=True), others))
    assert (burst.at, burst.until, burst.fatal) == (10, 11, False)
    assert burst.report.splitlines() == [
        "5 x pid 0 died",
        "hit: a (2), b (2), c (1)",
        "running then, and failed in other ways: wrong",
        "running then, and spared: long",
    ]


@pytest.mark.parametrize(
    "message, signal",
    [
        (ABORT, "SIGABRT"),
        ("Command 'x' died with <Signals.SIGTERM: 15>.", "SIGTERM"),
        ("Command 'x' returned non-zero exit status 139.", "SIGSEGV"),
        ("assert -6 == 0\n +  where -6 = CompletedProcess(args=['x'], returncode=-6).returncode", "SIGABRT"),
        ("signal: segmentation fault (core dumped)", "SIGSEGV"),
        ("worker 'gw1' crashed while running 'test_a.py::test_b'", "a signal"),
        ("Command 'x' returned non-zero exit status 1.", None),
        ("exit code -1", None),
        ("the default signature was not assigned", None),
    ],
)
def test_which_messages_tell_of_a_signal(message, signal):
    assert signal_in(message) == signal


NAMES = [f"test_{module}.py::test_{n}" for module, n in itertools.product("abc", range(2))]


def stamped(lines):
    return "".join(f"2025-03-01T10:{int(at // 60):02}:{at % 60:010.7f}Z {text}\n" for at, text in lines)


def ending(message):
    lines = ["=== short test summary info ===", *(f"FAILED {name} - {message}" for name in NAMES)]
    return [(600, line) for line in [*lines, "=== 6 failed, 1 passed in 600.00s ==="]]


@pytest.mark.parametrize("gap, message, found", [(0.1, ABORT, True), (5, ABORT, False), (0.1, "assert 0", False)])
@pytest.mark.parametrize("kind", ["verbose", "dots", "timestamps", "durations"])
def test_bursts_in_imported_files(history, kind, gap, message, found):
    start = [(0, "=== test session starts ==="), (10, "")]
    if kind == "verbose":
        lines = [(10 + n * gap, f"[gw{n % 2}] [ 50%] FAILED {name}") for n, name in enumerate(NAMES)]
        text = stamped([*start, *lines, (10 + 6 * gap, "[gw2] [100%] PASSED test_d.py::test_0"), *ending(message)])
    elif kind == "dots":
        lines = [(10 + 2 * n * gap, f"test_{module}.py FF [ 50%]") for n, module in enumerate("abc", 1)]
        text = stamped([*start, *lines, (10 + 7 * gap, "test_d.py . [100%]"), *ending(message)])
    else:
        failure = f'<failure message="{message.replace("<", "&lt;")}"/>'
        text = '<testsuite timestamp="2025-03-01T10:00:00">'
        for n, name in enumerate([*NAMES, "test_d.py::test_0"]):
            when = f'time="{gap}"' if kind == "durations" else f'timestamp="2025-03-01T10:00:{n * gap:06.3f}Z"'
            module, test = name.split(".py::")
            text += f'<testcase classname="{module}" name="{test}" {when}>{failure if name in NAMES else ""}</testcase>'
        text += "</testsuite>"
    history.project.write({"results": text})
    assert ("burst in results: 6 deaths by SIGABRT" in history.add("results")) == found
    if found:
        (burst,) = history.view("test_a")["bursts"]
        assert "6 x subprocess.CalledProcessError" in burst["report"]
        assert "spared: test_d" in burst["report"]
        assert ("estimates" in burst["report"]) == (kind in ("dots", "durations"))
        assert history.view("test_d")["bursts"] == []


def test_a_live_burst_is_reported_once_and_joins_the_history(history):
    dying = """
        import subprocess, pytest

        @pytest.mark.parametrize("n", range(2))
        def test_tool(n):
            subprocess.run("kill -ABRT $$", shell=True, check=True)
    """
    history.project.write({f"test_{name}.py": dying for name in "abc"})
    result = history.project.run("--tb=no").expect(1)
    (burst,) = result.incidents("burst")
    assert "6 deaths by SIGABRT" in burst["detail"]
    assert burst["report"].startswith("6 x ")
    assert [each["detail"] for each in history.view()["bursts"]] == [burst["detail"]]
