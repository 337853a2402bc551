"""How the mended suite starts its server and waits for a job."""

import sys
from pathlib import Path

from proctor.testing import Service, ready, wait_until

POLL_TIMEOUT = 30


def job_server(*options, **watchdog):
    argv = [sys.executable, "-m", "after.server", "{port}", *options]
    return Service(argv, ready=ready.grpc(), cwd=Path(__file__).parent.parent, **watchdog)


def wait_for(server, client, job, *states, timeout=POLL_TIMEOUT):
    return wait_until(
        lambda: client.status(job),
        lambda status: status["state"] in states,
        timeout=timeout,
        interval=0.02,
        what=f"job {job} to be {' or '.join(states)}",
        service=server,
    )
