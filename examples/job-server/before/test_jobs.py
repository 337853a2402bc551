"""A suite that flakes, and says only `'PROCESSING' == 'COMPLETED'` when it does."""

import socket
import subprocess
import sys
import time

import grpc
import pytest
from protocol import Client


@pytest.fixture(scope="module")
def client(pytestconfig):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    argv = [sys.executable, "-m", "before.server", str(port)]
    server = subprocess.Popen(argv, cwd=pytestconfig.rootpath, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        with Client(port) as client:
            grpc.channel_ready_future(client.channel).result(timeout=30)
            yield client
    finally:
        server.terminate()
        server.wait()


def poll(client, job, done):
    for _ in range(50):
        if done(status := client.status(job)):
            break
        time.sleep(0.1)
    return status


def test_cancel(client):
    job = client.submit([1], seconds=60)
    poll(client, job, lambda status: status["owner"])
    client.cancel(job)
    assert client.status(job)["state"] == "CANCELLED"


def test_sum(client):
    job = client.submit([1, 2, 3])
    status = poll(client, job, lambda status: status["state"] == "COMPLETED")
    assert status["state"] == "COMPLETED"
    assert status["result"] == 6
