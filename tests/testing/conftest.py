import sys
import textwrap

import psutil
import pytest

# GET / gives its pid. /health is 503 while a file sick-PID exists, and never answers while hung-PID does.
WEB_SERVER = """
import faulthandler, http.server, os, socketserver, sys, time

faulthandler.dump_traceback_later(110, exit=True)
with open("starts", "a") as starts:
    print(os.getpid(), time.monotonic(), file=starts)
if os.path.exists("refuse"):
    sys.exit("refusing to start")

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        while self.path == "/health" and os.path.exists(f"hung-{os.getpid()}"):
            time.sleep(1)
        print("asked for", self.path)
        self.send_response(503 if self.path == "/health" and os.path.exists(f"sick-{os.getpid()}") else 200)
        self.end_headers()
        self.wfile.write(str(os.getpid()).encode())

    def log_message(self, *args):
        pass

socketserver.ThreadingTCPServer.allow_reuse_address = True
server = socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("listening")
server.serve_forever()
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def script(here):
    """Makes a shell script that adds a line to the file `starts`, and has their number in $N. Returns its argv."""

    def write(body, name="tool"):
        path = here / name
        path.write_text(f"#!/bin/sh\necho $$ >> starts\nN=$(wc -l < starts)\n{textwrap.dedent(body)}\n")
        path.chmod(0o755)
        return [f"./{name}"]

    return write


@pytest.fixture
def starts(here):
    """The pids that have started so far."""
    return lambda: [int(line.split()[0]) for line in (here / "starts").read_text().splitlines()]


@pytest.fixture
def web(here, monkeypatch):
    """The argv of a small web server, which is also the file web.py."""
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # it does not flush, and relies on Service for that
    (here / "web.py").write_text(WEB_SERVER)
    python = getattr(sys, "_base_executable", sys.executable)  # on Windows, the other is a launcher with its own pid
    return [python, "-S", "web.py", "{port}"]


@pytest.fixture
def web_project(project):
    return project.write({"web.py": WEB_SERVER})


@pytest.fixture
def alive():
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return alive
