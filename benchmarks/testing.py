"""What proctor.testing costs: a call of run_process, the import, and the delay before a server is seen ready."""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

from timing import medians, show_ratio

from proctor.testing import Service, ready, run_process

# Each server is ready after a random pause, so that it is not in step with the polling. It logs when that was.
PAUSE = "import random, sys, time\ntime.sleep(random.uniform(0.05, 0.15))\n"
HTTP_SERVER = f"""
import http.server, socketserver
{PAUSE}
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
server = socketserver.TCPServer(("127.0.0.1", int(sys.argv[1])), Handler, bind_and_activate=False)
server.server_bind()
now = time.monotonic()
server.server_activate()
print("ready at", now)
server.serve_forever()
"""
GRPC_SERVER = f"""
import concurrent.futures, grpc
{PAUSE}
server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
now = time.monotonic()
server.add_insecure_port("127.0.0.1:" + sys.argv[1])
server.start()
print("ready at", now)
server.wait_for_termination()
"""


def time_calls(rounds: int, title: str) -> None:
    times = medians(
        {
            "subprocess.run": lambda: subprocess.run(["true"]),
            "run_process": lambda: run_process(["true"]),
            "run_process, private": lambda: run_process(["true"], private=["XDG_CACHE_HOME"]),
        },
        rounds,
    )
    for ours in ("run_process", "run_process, private"):
        show_ratio(title, times, ours, "subprocess.run")
        print(f"  adds {(times[ours] - times['subprocess.run']) * 1000:.2f} ms (at most 3)")


def time_imports(rounds: int) -> None:
    codes = {
        "python": "pass",
        "pytest": "import pytest",
        "proctor.testing": "import proctor.testing",
        "every name": "from proctor.testing import *",  # names load at first use, so this is the whole cost
    }
    with tempfile.TemporaryDirectory() as cache:
        # The warm-up round compiles both packages, as installing them does.
        env = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        run = partial(subprocess.run, env=env, check=True)
        times = medians({name: partial(run, [sys.executable, "-c", code]) for name, code in codes.items()}, rounds)
    net = {name: seconds - times["python"] for name, seconds in times.items()}
    for ours in ("proctor.testing", "every name"):
        show_ratio("import, less Python's own start (at most 0.20)", net, ours, "pytest")


def delay(program: str, probe: Callable[[Service], object]) -> float:
    with Service([sys.executable, "-c", program, "{port}"], ready=probe) as service:
        seen = time.monotonic()
        while "ready at" not in service.tail():
            time.sleep(0.001)
        return seen - float(service.tail().partition("ready at")[2].split()[0])


def time_readiness(rounds: int) -> None:
    probes = [(HTTP_SERVER, probe) for probe in (ready.port(), ready.log("ready at"), ready.http("/"))]
    if importlib.util.find_spec("grpc"):
        probes.append((GRPC_SERVER, ready.grpc()))
    for program, probe in probes:
        delays = [delay(program, probe) * 1000 for _ in range(rounds)]
        figures = f"median {statistics.median(delays):.1f} ms, worst of {rounds} {max(delays):.1f} ms (at most 50)"
        print(f"seen ready by {probe.__name__}: {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="imports and servers; 25 times as many calls")
    rounds = parser.parse_args().rounds
    time_calls(rounds * 25, "true")
    ballast = b"x" * (1 << 30)  # a test process that has loaded a large library is slow to fork
    time_calls(rounds * 25, "true, from a process of 1 GiB")
    del ballast
    time_imports(rounds)
    time_readiness(rounds)


if __name__ == "__main__":
    main()
