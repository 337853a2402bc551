"""A small network simulator with two bugs, neither of which shows on a developer's machine.

It leaves its nodes' daemons running. And a daemon that has no spare CPU polls without a pause.
"""

import os
import sys
import time

NODES = 4
START_UP_WORK = 0.25  # seconds of CPU, standing in for imports and a compiler
DAEMON_LIFE = 60  # seconds; so that trying this example without proctor does no lasting harm


def simulate(steps: int) -> list[int]:
    """Pass a token round the ring, and count how often each node held it."""
    held = [0] * NODES
    for step in range(steps):
        held[step % NODES] += 1
    return held


def start_up() -> None:
    end = time.process_time() + START_UP_WORK
    while time.process_time() < end:
        simulate(1000)


def start_daemon() -> None:
    """Detach in the classic way, so that no parent is left to stop it."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    os.setsid()
    if os.fork() == 0:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)
        watch_the_queue()
    os._exit(0)


def watch_the_queue() -> None:
    helpers = len(os.sched_getaffinity(0)) - 1  # "leave one CPU for the simulation"
    end = time.monotonic() + DAEMON_LIFE
    while time.monotonic() < end:
        if helpers:
            time.sleep(0.5)  # they would do the polling


if __name__ == "__main__":
    start_up()
    print(*simulate(int(sys.argv[1])), flush=True)
    for _ in range(NODES):
        start_daemon()
