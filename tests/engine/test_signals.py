import os
import re
import select
import signal
import time

import pytest
from support import PATIENCE, wait_for

SIGHUP, SIGINT, SIGTERM = 1, 2, 15  # Windows must be able to collect this file
WAITS = {
    "test_a.py": """
        import pathlib, pytest, subprocess, time
        @pytest.fixture(scope="session")
        def database():
            yield
            with open("log", "a") as log: print("begun", file=log)
            time.sleep(0.5)
            with open("log", "a") as log: print("finished", file=log)
        def test_before(): pass
        def test_waits(database):
            subprocess.Popen(["sleep", "100"], start_new_session=True)
            pathlib.Path("ready").touch()
            time.sleep(100)
        def test_after(): pass
    """
}
MODES = pytest.mark.parametrize("mode", [[], ["-n", "1"], ["--isolate", "module"]], ids=["serial", "pool", "isolated"])


def sends(project, number):
    def send(process):
        project.wait_for("ready")
        process.send_signal(number)

    return send


@pytest.mark.needs("sh")
@MODES
@pytest.mark.parametrize(("number", "status"), [(SIGINT, 2), (SIGTERM, 143), (SIGHUP, 129)])
def test_a_signal_ends_the_tree_and_leaves_the_reports(project, mode, number, status):
    result = project.write(WAITS).run(*mode, during=sends(project, number)).expect(status)
    assert list(result.verdicts.values()) == ["passed", "not_run", "not_run"]
    assert [each["subject"] for each in result.incidents("interrupted")] == ["test_a.py::test_waits"]
    assert not result.incidents("crash")
    if number == signal.SIGINT:
        assert project.read("log").split() == ["begun", "finished"]


@pytest.mark.needs("sh")
@MODES
def test_after_sigkill_nothing_is_left_and_the_run_does_not_read_as_green(project, mode):
    process = project.write(WAITS | {"old.xml": "<testsuite/>"}).start("proctor", "run", "--junitxml", "old.xml", *mode)
    sends(project, signal.SIGKILL)(process)
    project.finish(process).expect(-signal.SIGKILL)
    wait_for(lambda: not project.survivors())
    assert not (project.path / "old.xml").exists()
    project.proctor("report", "--json", "later.json").expect(0)
    assert '"exit_code":2' in project.read("later.json").replace(" ", "")


@pytest.mark.needs("signals")
def test_a_test_that_swallows_the_interrupt_is_ended_even_so(project):
    project.write({"test_a.py": """
        import pathlib, signal, time
        def test_deaf():
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            pathlib.Path("ready").touch()
            time.sleep(100)
    """})  # fmt: skip
    assert list(project.run(during=sends(project, signal.SIGINT)).expect(2).verdicts.values()) == ["not_run"]


@pytest.mark.needs("signals")
def test_an_ignored_hangup_stays_ignored(project):
    project.write({"test_a.py": """
        import os, pathlib, signal, time
        def test_goes_on():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
            pathlib.Path("ready").touch()
            end = time.monotonic() + 100
            while not os.path.exists("sent") and time.monotonic() < end: time.sleep(0.01)
    """})  # fmt: skip
    process = project.start("nohup", "proctor", "run")
    sends(project, signal.SIGHUP)(process)
    project.write({"sent": ""}).finish(process).expect(0)


class Terminal:
    """An interactive shell on a real terminal."""

    def __init__(self, project):
        self.outer, inner = os.openpty()
        streams = {"stdin": inner, "stdout": inner, "stderr": inner}
        argv = ["setsid", "--wait", "--ctty", "bash", "--norc", "-i"]
        self.process = project.start(*argv, env={"PS1": "prompt> ", "TERM": "xterm", "HISTFILE": ""}, **streams)
        os.close(inner)
        self.seen = self.unread = ""

    def type(self, text):
        os.write(self.outer, text.encode())

    def expect(self, pattern):
        limit = time.monotonic() + PATIENCE
        while not (match := re.search(pattern, self.unread)):
            assert select.select([self.outer], [], [], max(0, limit - time.monotonic()))[0], self.seen[-3000:]
            text = os.read(self.outer, 65536).decode(errors="replace")
            self.seen, self.unread = self.seen + text, self.unread + text
        self.unread = self.unread[match.end() :]
        return match

    def status(self):
        self.expect("prompt> ")
        self.type("echo status=$?\n")
        return int(self.expect(r"status=(\d+)")[1])

    def start(self, command):
        self.expect("prompt> ")
        self.type(command + "\n")
        self.expect("\n")


@pytest.fixture
def terminal(project):
    terminal = Terminal(project)
    yield terminal
    os.close(terminal.outer)
    project.finish(terminal.process)
    wait_for(lambda: not project.survivors())


@pytest.mark.needs("linux tools")
@pytest.mark.parametrize("mode", ["", "-n 2", "--isolate module"])
def test_ctrl_c_arrives_once(project, terminal, mode):
    project.write(WAITS)
    terminal.start(f"proctor run {mode}")
    project.wait_for("ready")
    terminal.type("\x03")
    assert terminal.status() == 2
    assert project.read("log").split() == ["begun", "finished"]


@pytest.mark.needs("linux tools")
@pytest.mark.parametrize("mode", ["", "-n 2"])
def test_ctrl_z_stops_the_tests_and_their_clocks(project, terminal, mode):
    project.write({"test_a.py": """
        import os, pathlib, time
        def test_waits():
            pathlib.Path("pid.new").write_text(str(os.getpid()))
            os.rename("pid.new", "pid")
            end = time.monotonic() + 100
            while not os.path.exists("go") and time.monotonic() < end: time.sleep(0.01)
            time.sleep(0.3)
    """})  # fmt: skip
    terminal.start(f"proctor run --timeout 4 {mode}")
    project.wait_for("pid")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    wait_for(lambda: "(stopped)" in project.read(f"/proc/{project.read('pid')}/status"))
    time.sleep(4.5)  # the limit must pass
    project.write({"go": ""})
    terminal.start("fg")
    assert terminal.status() == 0


@pytest.mark.needs("linux tools")
@pytest.mark.parametrize(
    ("body", "options", "status"),
    [("breakpoint()", "", 0), ("assert False", "--pdb", 1), ("breakpoint()", "--isolate module", 0)],
)
def test_a_debugger_has_the_terminal_and_stops_the_clock(project, terminal, body, options, status):
    project.write({"test_a.py": f"def test_a():\n    secret = 4321\n    {body}\n    assert secret"})
    terminal.start(f"proctor run --timeout 2 --json out.json {options}")
    terminal.expect(r"\(Pdb\)")
    time.sleep(2.5)  # the limit must pass
    terminal.type("\x03")
    terminal.expect(r"\(Pdb\)")
    terminal.type("p secret * 2\n")
    terminal.expect("8642")
    terminal.type("continue\n")
    assert terminal.status() == status
    assert '"kind"' not in project.read("out.json")


@pytest.mark.needs("linux tools")
def test_workers_are_shown_live_on_a_terminal(project, terminal):
    project.write({"test_a.py": """
        import os, time
        def test_waits_to_be_seen():
            end = time.monotonic() + 100
            while not os.path.exists("seen") and time.monotonic() < end: time.sleep(0.01)
    """})  # fmt: skip
    terminal.start("proctor run -n 2")
    terminal.expect(r"gw\d +[\d.]+s +test_a.py::test_waits_to_be_seen in call")
    project.write({"seen": ""})
    assert terminal.status() == 0
    assert "\x1b" not in project.proctor("run", "-n", "2").expect(0).output


@pytest.mark.needs("signals")
def test_a_cancelled_run_gives_the_running_tests_duration_and_stack(project):
    project.write({"test_a.py": """
        import pathlib, time
        def wait_for_the_licence(): time.sleep(100)
        def test_waits():
            time.sleep(0.3)
            pathlib.Path("ready").touch()
            wait_for_the_licence()
    """})  # fmt: skip
    (incident,) = project.run(during=sends(project, signal.SIGTERM)).expect(143).incidents("interrupted")
    assert incident["until"] - incident["at"] >= 0.3
    assert "wait_for_the_licence" in incident["report"]


def test_a_killed_run_names_the_running_test_and_leaves_no_private_directory(project):
    project.write({"test_a.py": """
        import os, pathlib, time
        def test_waits():
            pathlib.Path("cache").write_text(os.environ["CACHE"])
            time.sleep(100)
    """})  # fmt: skip
    process = project.start("proctor", "run", "--private", "CACHE")
    wait_for(lambda: any('"Began"' in each.read_text() for each in project.path.glob(".proctor/runs/*/journal.jsonl")))
    directory = wait_for(lambda: (project.path / "cache").exists() and project.read("cache"))
    assert os.path.isdir(directory)
    process.kill()
    project.finish(process)
    wait_for(lambda: not os.path.exists(directory))
    assert "test_a.py::test_waits" in project.proctor("report").expect(0).output
