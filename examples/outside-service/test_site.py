"""A web server that the tmux daemon starts, so that it is no descendant of the tests."""

import os
import socket
import subprocess
import sys
import uuid
from urllib.request import urlopen

import pytest

from proctor.testing import cleanup, wait_until

TMUX = ["tmux", "-L", "proctor-example"]


def accepts(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def site():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    session = f"site-{uuid.uuid4().hex}"
    server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(port)]
    # The cleanup comes first, so that at no moment is the server up without one.
    with cleanup([*TMUX, "kill-session", "-t", session]):
        subprocess.run([*TMUX, "new-session", "-d", "-s", session, *server], check=True)
        wait_until(lambda: accepts(port), timeout=30, what="the server")
        yield f"http://127.0.0.1:{port}/"


def test_crashes(site):
    os.abort()


def test_answers(site):
    with urlopen(site) as response:
        assert response.status == 200
