"""`pytest --proctor` as editors call it."""

import json
import socket

import pytest
from support import PATIENCE

# As VS Code's plugin does, this learns a test's file as the test starts, and sends one outcome for each call.
VSCODE_PLUGIN = """
    import os, pytest
    map_id_to_path, collected_tests_so_far = {}, set()

    def pytest_runtest_protocol(item):
        map_id_to_path[item.nodeid] = item.path

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(report):
        if report.when == "call":
            name = f"{map_id_to_path.get(report.nodeid, 'nowhere')}::{report.nodeid.partition('::')[2]}"
            if name not in collected_tests_so_far:
                collected_tests_so_far.add(name)
                with open("sent", "a") as sent: print(name, report.outcome, file=sent)
        return (yield)
"""


def test_vs_code_ends_up_with_the_final_outcome_of_each_test(project):
    tests = """
        import os, pytest

        @pytest.fixture
        def fatal(): os._exit(1)
        def test_dies_in_setup(fatal): pass

        @pytest.mark.proctor(retries=1)
        def test_retried():
            if not os.path.exists("died"):
                os.mkdir("died")
                os._exit(1)
    """
    project.write({"vscode_pytest.py": VSCODE_PLUGIN, "test_a.py": tests})
    project.command("python", "-m", "pytest", "-p", "vscode_pytest", "--proctor").expect(1)
    shown = dict(line.rsplit(" ", 1) for line in project.read("sent").splitlines())
    file = project.path / "test_a.py"
    assert shown == {f"{file}::test_dies_in_setup": "failed", f"{file}::test_retried": "passed"}


class DebugClient:
    """Just enough of the Debug Adapter Protocol."""

    def __init__(self, stream):
        self._stream, self._sent = stream, 0

    def send(self, command, **arguments):
        self._sent += 1
        body = json.dumps({"seq": self._sent, "type": "request", "command": command, "arguments": arguments})
        self._stream.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self._stream.flush()

    def wait_for_event(self, name):
        while True:
            length = int(self._stream.readline().partition(b":")[2])
            self._stream.readline()
            message = json.loads(self._stream.read(length))
            if message.get("event") == name:
                return message.get("body")


def test_a_breakpoint_stops_under_debugpy(project):
    pytest.importorskip("debugpy")
    launcher = """
        import os, sys, debugpy, pytest
        with open("port.part", "w") as file: file.write(str(debugpy.listen(("127.0.0.1", 0))[1]))
        os.rename("port.part", "port")
        debugpy.wait_for_client()
        sys.exit(pytest.main(["--proctor", "-n", "2"]))
    """
    process = project.write({"ide.py": launcher, "test_a.py": "def test_a():\n    pass"}).start("python", "ide.py")
    project.wait_for("port")
    with socket.create_connection(("127.0.0.1", int(project.read("port"))), PATIENCE) as connection:
        client = DebugClient(connection.makefile("rwb"))
        client.send("initialize", adapterID="test")
        client.send("attach", justMyCode=True)
        client.wait_for_event("initialized")
        client.send("setBreakpoints", source={"path": str(project.path / "test_a.py")}, breakpoints=[{"line": 2}])
        client.send("configurationDone")
        stop = client.wait_for_event("stopped")
        client.send("continue", threadId=stop["threadId"])
        result = project.finish(process).expect(0)
    assert stop["reason"] == "breakpoint"
    assert "this run is not supervised" in result.output
