"""The tests of `before`, on a `Service`. After each test, its health probe waits until a worker is ready again."""

import pytest
from after.harness import job_server, wait_for
from protocol import Client

from proctor.testing import WaitTimeout, ready


@pytest.fixture(scope="module")
def server():
    with job_server(health=ready.grpc(), unhealthy_after=20, restarts=1) as service:
        yield service


@pytest.fixture
def client(server):
    with Client(server.port) as client:
        yield client


def test_cancel(server, client):
    job = client.submit([1], seconds=60)
    wait_for(server, client, job, "PROCESSING")
    client.cancel(job)
    assert client.status(job)["state"] == "CANCELLED"


def test_sum(server, client):
    assert server.tail().endswith("ready")  # this test did not start in the restart window
    job = client.submit([1, 2, 3])
    assert wait_for(server, client, job, "COMPLETED")["result"] == 6


def test_a_slow_job_is_explained(server, client):
    job = client.submit([1], seconds=60)
    owner = wait_for(server, client, job, "PROCESSING")["owner"]
    with pytest.raises(WaitTimeout, match=rf"job {job} to be COMPLETED .* polls?; .*'PROCESSING', 'owner': {owner}"):
        wait_for(server, client, job, "COMPLETED", timeout=0.3)
    assert f"job {job} claimed by worker {owner}" in server.tail()
    client.cancel(job)
