"""Each of the server's own defences, made to do its work."""

import os
import re
import signal

from after.harness import job_server, wait_for
from protocol import Client


def test_a_job_submitted_in_the_restart_window_is_done():
    with job_server() as server, Client(server.port) as client:
        cancelled = client.submit([1], seconds=60)
        killed = wait_for(server, client, cancelled, "PROCESSING")["owner"]
        client.cancel(cancelled)
        status = wait_for(server, client, client.submit([1, 2, 3]), "COMPLETED")
        assert status["result"] == 6 and status["owner"] != killed


def test_a_claim_names_its_owner_though_the_worker_never_saw_the_job():
    with job_server() as server, Client(server.port) as client:
        worker = wait_for(server, client, client.submit([]), "COMPLETED")["owner"]
        os.kill(worker, signal.SIGSTOP)
        job = client.submit([1, 2, 3])
        assert wait_for(server, client, job, "PROCESSING")["owner"] == worker
        os.kill(worker, signal.SIGKILL)
        status = wait_for(server, client, job, "COMPLETED")
        assert (status["result"], status["tries"]) == (6, 2)


def test_the_watchdog_fails_a_stuck_job_and_frees_the_queue():
    with job_server("--job-timeout=2") as server, Client(server.port) as client:
        stuck, behind = client.submit([1], seconds=60), client.submit([2, 2])
        assert wait_for(server, client, stuck, "FAILED")["reason"] == "watchdog: no answer in 2s"
        assert wait_for(server, client, behind, "COMPLETED")["result"] == 4


def test_respawns_back_off_until_a_job_succeeds():
    with job_server() as server, Client(server.port) as client:
        poison = client.submit(["not a number"])
        assert wait_for(server, client, poison, "FAILED")["reason"] == "3 workers died with it"
        wait_for(server, client, client.submit([1]), "COMPLETED")
        wait_for(server, client, client.submit(["not a number"]), "FAILED")
        assert re.findall(r"respawning in (\S+)s", server.log.read_text()) == ["0.05", "0.10", "0.20"] * 2


def test_the_server_is_not_ready_without_a_worker():
    with job_server() as server, Client(server.port) as client:
        worker = wait_for(server, client, client.submit([]), "COMPLETED")["owner"]
        job = client.submit([1], seconds=60)
        wait_for(server, client, job, "PROCESSING")
        client.cancel(job)
        server.wait_ready()
        first, second = re.findall(r"worker (\d+) ready", server.tail())
        assert int(first) == worker != int(second)
