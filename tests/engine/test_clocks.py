import os

import pytest


@pytest.mark.needs("sh", "py-spy")
def test_each_kind_of_stall_is_told_apart_with_its_stack(project):
    project.write({"test_a.py": """
        import ctypes, os, signal, subprocess, sys, time
        def hold_the_gil(): ctypes.PyDLL(None).sleep(100)
        def test_blocked():
            print("marker", 6 * 7)
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            hold_the_gil()
        def test_spinning():
            end = time.monotonic() + 100
            while time.monotonic() < end: pass
        def test_stopped():
            subprocess.Popen(["sh", "-c", f"sleep 100; kill -CONT {os.getpid()}"])
            os.kill(os.getpid(), signal.SIGSTOP)
        def test_after(): pass
    """})  # fmt: skip
    result = project.run("--timeout", "2", "--grace", "0.2").expect(1)
    assert list(result.verdicts.values()) == ["timeout"] * 3 + ["passed"]
    blocked, busy, stopped = (each["stall"] for each in result.incidents("timeout"))
    assert (blocked, stopped) == ("blocked", "stopped") and busy in ("spinning", "starved")
    for shown in ("hold_the_gil", "marker 42", "slow: test_a.py::test_blocked"):
        assert shown in result.output


@pytest.mark.needs("affinity", "kernel figures", "py-spy")
def test_a_child_starved_by_earlier_leaks_is_shown_with_them(project):
    project.write({"spin.py": """
        import sys, time
        def load_extensions():
            end = time.monotonic() + 100
            while time.monotonic() < end: pass
        load_extensions()
    """, "test_a.py": """
        import pytest, subprocess, sys
        @pytest.mark.parametrize("n", range(2))
        def test_leaves_a_daemon(n): subprocess.Popen([sys.executable, "spin.py"], start_new_session=True)
        @pytest.mark.proctor(timeout=4)
        def test_starts(): subprocess.run([sys.executable, "spin.py"])
    """})  # fmt: skip
    (stall,) = project.run("--cpus", "1").expect(1).incidents("timeout")
    assert stall["stall"] == "starved" and "load_extensions" in stall["report"]
    assert stall["report"].count("leaked by test_a.py::test_leaves_a_daemon") == 2


@pytest.mark.needs("sh")
def test_without_py_spy_the_process_gives_its_own_stack(project):
    project.write({"test_a.py": "import time\ndef wait_here(): time.sleep(100)\ndef test_a(): wait_here()"})
    project.write({"lib/sitecustomize.py": """
        import shutil
        which = shutil.which
        shutil.which = lambda name, **options: "/bin/false" if name == "py-spy" else which(name, **options)
    """})  # fmt: skip
    (stall,) = project.run("--timeout", "1", env={"PYTHONPATH": "lib"}).expect(1).incidents()
    assert "wait_here" in stall["report"] and "native" not in stall["report"]


@pytest.mark.parametrize(
    ("file", "text", "phase"),
    [
        ("conftest.py", "stuck()", "startup"),
        ("test_b.py", "stuck()", "collect"),
        ("conftest.py", "import threading\nthreading.Thread(target=stuck).start()", "shutdown"),
    ],
)
def test_the_phases_around_the_tests_have_clocks(project, file, text, phase):
    project.write({"test_a.py": "def test_ok(): pass", file: f"import time\ndef stuck(): time.sleep(100)\n{text}"})
    result = project.run(*(["--shutdown-timeout", "2"] if phase == "shutdown" else ["--startup-timeout", "8"]))
    (incident,) = result.expect(1).incidents()
    assert (incident["kind"], incident["phase"]) == ("timeout", phase) and "stuck" in incident["report"]
    assert list(result.verdicts.values()) == ["passed"] * (phase != "startup")


def test_a_failure_stands_when_its_teardown_hangs(project):
    project.write({"test_a.py": """
        import pytest, time
        @pytest.fixture
        def server():
            yield
            time.sleep(100)
        def test_wrong(server): assert 6 * 7 == 41
    """})  # fmt: skip
    result = project.run("--timeout", "1").expect(1)
    assert result.verdicts == {"test_a.py::test_wrong": "failed"} and "6 * 7" in result.output
    assert [(each["kind"], each["phase"]) for each in result.incidents()] == [("timeout", "teardown")]


def test_marks_and_pytests_own_timeout_set_the_limits(project):
    project.write({"pytest.ini": "[pytest]\ntimeout = 1", "test_a.py": """
        import pytest, time
        @pytest.fixture
        def slow(): time.sleep(1.5)
        def test_configured(): time.sleep(100)
        @pytest.mark.proctor(timeout="1m")
        def test_longer(): time.sleep(1.5)
        @pytest.mark.timeout(0)
        def test_unlimited(): time.sleep(1.5)
        @pytest.mark.timeout(2)
        def test_all_phases_together(slow): time.sleep(1.5)
        @pytest.mark.timeout(1, func_only=True)
        def test_call_alone(slow): pass
    """})  # fmt: skip
    result = project.run("--strict-markers", "--strict-config").expect(1)
    assert list(result.verdicts.values()) == ["timeout", "passed", "passed", "timeout", "passed"]


@pytest.mark.needs("signals")
def test_a_test_that_outlives_term_starts_no_other(project):
    project.write({"test_a.py": """
        import pathlib, signal, time
        def test_slow():
            signal.signal(signal.SIGTERM, lambda *_: pathlib.Path("termed").touch())
            end = time.monotonic() + 100
            while not pathlib.Path("termed").exists() and time.monotonic() < end: time.sleep(0.01)
        def test_next():
            with open("ran", "a") as log: log.write("x")
    """})  # fmt: skip
    result = project.run("--timeout", "1", "--grace", "60").expect(1)
    assert list(result.verdicts.values()) == ["timeout", "passed"] and project.read("ran") == "x"


@pytest.mark.parametrize("mode", [[], ["-n", "1"]])
def test_the_deadline_cuts_the_run_short(project, mode):
    project.write({"test_a.py": "import time\ndef test_stuck(): time.sleep(100)\ndef test_after(): pass"})
    result = project.run("--deadline", "3", *mode).expect(1)
    assert set(result.verdicts.values()) <= {"not_run"}
    assert [(each["kind"], each["phase"]) for each in result.incidents()] == [("timeout", "run")]


@pytest.mark.parametrize("arguments", ["timout=3", "timeout='soon'", "gpus=-1", "3"])
def test_a_bad_mark_is_a_usage_error_that_names_the_test(project, arguments):
    project.write({"test_a.py": f"import pytest\n@pytest.mark.proctor({arguments})\ndef test_a(): pass"})
    result = project.run().expect(4)
    assert "test_a.py::test_a: the proctor mark" in result.output and "Traceback" not in result.output


@pytest.mark.needs("linux tools", "affinity")
def test_load_and_cpus_apply_to_the_tests(project):
    project.write(
        {"test_a.py": f"import os\ndef test_a(): assert os.sched_getaffinity(0) == {{{min(os.sched_getaffinity(0))}}}"}
    )
    seen = []

    def look(process):
        while process.poll() is None and len(seen) < 2:
            seen[:] = [pid for pid in project.survivors() if b"proctor-load" in _command(pid)]

    project.run("--cpus", "1", "--load", "2", during=look).expect(0)
    assert len(seen) == 2


def _command(pid):
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            return file.read()
    except OSError:
        return b""
