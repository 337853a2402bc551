"""Each promise once, in suites that use nothing but Python. CI runs these on all three back ends."""

import json
import subprocess
import sys

import pytest
from support import thorough, wait_for

from proctor._os import BACKEND, shell

SLEEP = [sys.executable, "-c", "import time; time.sleep(100)"]
DETACHED = {"creationflags": 0x8} if sys.platform == "win32" else {"start_new_session": True}
# It leaves a grandchild that has no parent, no session and no console in common with it.
DAEMON = [sys.executable, "-c", f"import subprocess; subprocess.Popen({SLEEP!r}, **{DETACHED!r})"]
BAD_ACCESS = "ACCESS_VIOLATION" if sys.platform == "win32" else "SIGSEGV"
FAULT = "import ctypes; ctypes.c_int.from_address(8).value"  # in a call, ctypes would catch it on Windows


@pytest.mark.parametrize("mode", [[], thorough(["-n", "2"]), thorough(["--isolate", "test"])], ids=str)
def test_crashes_hangs_and_leaks(project, mode):
    project.write({"test_a.py": f"""
        import os, pytest, subprocess, time
        @pytest.fixture
        def rig():
            yield
            open("torn-down", "w").close()
        def launch_kernel(): {FAULT}
        def wait_for_simulator(): time.sleep(100)
        def test_leaks(): subprocess.run({DAEMON!r})
        @pytest.mark.proctor(timeout=1)
        def test_hangs(rig): wait_for_simulator()
        def test_bad_access():
            print("marker", 6 * 7)
            launch_kernel()
        def test_aborts(): os.abort()
        def test_größe(): assert 1 == 2
    """})  # fmt: skip
    result = project.run("--grace", "10", *mode).expect(1)
    assert list(result.verdicts.values()) == ["passed", "timeout", "crashed", "crashed", "failed"]
    assert [test["attempts"][0]["signal"] for test in result.summary["tests"][2:4]] == [BAD_ACCESS, "SIGABRT"]
    assert [each["subject"] for each in result.incidents("leak")] == ["test_a.py::test_leaks"]
    assert (project.path / "torn-down").exists()
    assert "wait_for_simulator" in result.incidents("timeout")[0]["report"]
    for shown in ("launch_kernel", "marker 42", "test_größe"):
        assert shown in result.output


def test_a_retry_gets_a_new_private_directory_and_memory_has_a_limit(project):
    project.write({"test_a.py": """
        import os, pathlib, pytest, time
        @pytest.mark.proctor(retries=1)
        def test_tears_its_cache():
            with open("caches", "a") as log: print(os.environ["CACHE"], file=log)
            pathlib.Path(os.environ["CACHE"], "torn").touch(exist_ok=False)
            if len(pathlib.Path("caches").read_text().splitlines()) == 1: os._exit(0)
        @pytest.mark.proctor(max_memory="200M")
        def test_grows():
            held = b"x" * 300_000_000
            time.sleep(100)
    """})  # fmt: skip
    result = project.run("-n", "1", "--private", "CACHE").expect(1)
    assert list(result.verdicts.values()) == ["passed", "crashed"]
    assert [each["kind"] for each in result.incidents()] == ["crash", "memory"]
    assert not any((project.path / each).exists() for each in project.read("caches").splitlines())


def test_nothing_outlives_a_killed_supervisor_and_its_cleanups_run(project):
    project.write({"test_a.py": f"""
        import subprocess, sys, time
        from proctor.testing import cleanup
        def test_waits():
            with cleanup([sys.executable, "-c", "open('cleaned', 'a').write('x')"]):
                subprocess.run({DAEMON!r})
                open("ready", "w").close()
                time.sleep(100)
    """})  # fmt: skip
    process = project.start("proctor", "run")
    project.wait_for("ready")
    process.kill()
    project.finish(process)
    wait_for(lambda: not project.survivors())
    assert project.read("cleaned") == "x"


def test_children_and_services_under_plain_pytest(project):
    project.write({"test_a.py": f"""
        import os, pytest, sys
        from proctor.testing import *
        def test_crash():
            code = "import sys; print(sys.stdin.read(), flush=True); {FAULT}"
            with pytest.raises(ProcessCrash, match="(?s){BAD_ACCESS}.*question"):
                run_process([sys.executable, "-c", code], input="question", attempts=1, private="CACHE")
        def test_timeout():
            with pytest.raises(ProcessTimeout):
                run_process([sys.executable, "-c", {DAEMON[2] + "; import time; time.sleep(100)"!r}], timeout=1)
        def test_service():
            code = "import socket; s = socket.create_server(('127.0.0.1', {{port}})); print('up'); {SLEEP[2]}"
            with Service([sys.executable, "-c", code], ready=ready.log("^up$"), private="CACHE") as service:
                assert ready.port()(service)
                os.kill(service.pid, 9)
                with pytest.raises(ServiceError, match="SIGKILL|status 9"):
                    wait_until(lambda: False, timeout=60, service=service)
                service.restart()
    """})  # fmt: skip
    project.command("pytest").expect(0)
    assert not project.survivors()


def test_a_plan_of_commands_is_run_recorded_and_shown(project):
    failing = [sys.executable, "-c", "import sys; print('to stdout'); sys.exit('no licence')"]
    project.write({"proctor.toml": f"""
        [[plan.all.step]]
        name = "fails"
        exec = {json.dumps(failing)}
        [[plan.all.step]]
        name = "hangs"
        exec = {json.dumps(SLEEP)}
        timeout = 0.5
        [[plan.all.step]]
        name = "missing"
        exec = ["no-such-program"]
    """})  # fmt: skip
    result = project.run(command="plan").expect(1)
    assert result.verdicts == {"fails": "failed", "hangs": "timeout", "missing": "failed"}
    assert "no licence" in project.proctor("report", "--html", "run.html").expect(0).output
    assert "no licence" in project.read("run.html")
    assert "hangs" in project.proctor("history", "show").expect(0).output


@pytest.mark.thorough
def test_a_test_that_cannot_be_interrupted_is_ended_and_an_override_may_use_backslashes(project):
    project.write({"proctor.toml": "[[override]]\nmatch = 'tests\\test_a.py::test_stuck'\ntimeout = 1"})
    project.write({"tests/test_a.py": """
        import threading
        def deadlock():
            for _ in range(2):
                try: threading.Event().wait(100)
                except BaseException: pass
        def test_stuck(): deadlock()
        def test_after(): pass
    """})  # fmt: skip
    result = project.run("--grace", "0.5").expect(1)
    assert list(result.verdicts.values()) == ["timeout", "passed"]
    assert "deadlock" in result.output


@pytest.mark.thorough
def test_why_finds_a_polluter(project):
    tests = "state = []\ndef test_pollutes(): state.append(1)\ndef test_victim(): assert not state"
    project.write({"tests/test_a.py": tests})
    project.proctor("why", str(project.path / "tests" / "test_a.py") + "::test_victim", "--json", "why.json").expect(0)
    found = json.loads(project.read("why.json"))
    assert (found["cause"], found["culprits"]) == ("order", ["tests/test_a.py::test_pollutes"])


@pytest.mark.thorough
@pytest.mark.needs("windows")
@pytest.mark.parametrize(
    ("event", "status"),
    [("CTRL_C_EVENT", 2), pytest.param("CTRL_BREAK_EVENT", 143, marks=pytest.mark.needs("real windows"))],
)
def test_the_consoles_keys_stop_the_run(project, event, status):
    project.write({"test_a.py": f"""
        import os, pytest, signal, time
        @pytest.fixture
        def rig():
            yield
            with open("torn-down", "a") as log: log.write("x")
        def test_waits(rig):
            os.kill(0, signal.{event})
            time.sleep(100)
        def test_after(): pass
    """})  # fmt: skip
    result = project.run(creationflags=subprocess.CREATE_NO_WINDOW).expect(status)  # with a console of its own
    assert set(result.verdicts.values()) == {"not_run"}
    assert event == "CTRL_BREAK_EVENT" or project.read("torn-down") == "x"


@pytest.mark.thorough
@pytest.mark.needs("windows")
def test_a_child_may_ask_to_leave_the_job_and_is_still_ended(project):
    project.write({"test_a.py": f"""
        import subprocess
        def test_leaks(): subprocess.Popen({SLEEP!r}, creationflags=subprocess.CREATE_BREAKAWAY_FROM_JOB)
    """})  # fmt: skip
    assert project.run().expect(0).incidents("leak")


@pytest.mark.needs("portable")
def test_what_the_back_end_cannot_honour_is_refused(project):
    assert "--cpus" in project.proctor("exec", "--cpus", "1", "--", *SLEEP).expect(4).output


def test_doctor_names_the_back_end_and_an_unknown_one_is_refused(project):
    rows = [line.split() for line in project.proctor("doctor").expect(0).output.splitlines()]
    assert ["yes", "back", "end", BACKEND] in rows
    assert "PROCTOR_BACKEND=plan9" in project.proctor("run", env={"PROCTOR_BACKEND": "plan9"}).expect(4).output


def test_commands_are_quoted_for_the_systems_shell():
    line = shell.join(["proctor", "tests/a.py::test[a b]", "it's $x", "-k"])
    if sys.platform == "win32":
        assert line == """proctor "tests/a.py::test[a b]" 'it''s $x' -k"""
        assert shell.split(r"--python C:\venv\python.exe") == ["--python", r"C:\venv\python.exe"]
    else:
        assert line == """proctor 'tests/a.py::test[a b]' 'it'"'"'s $x' -k"""
