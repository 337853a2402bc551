"""What the processes of a tree are doing: their use of the CPUs, and what they wait on."""

from __future__ import annotations

import os
import shlex
import time
from typing import TYPE_CHECKING, NamedTuple

from proctor._agent import procfs
from proctor._model.summary import Process
from proctor._model.text import clean, shorten

if TYPE_CHECKING:
    from proctor._agent.procfs import Identity

_TICKS = os.sysconf("SC_CLK_TCK")
_STATES = {"R": "running", "S": "sleeping", "D": "in the kernel", "T": "stopped", "t": "stopped", "Z": "running"}
_WAITS = {  # a part of the kernel function's name, and what sleeping there means
    "nanosleep": "a timer",
    "do_wait": "a child to exit",
    "pipe_read": "a pipe to read",
    "pipe_write": "room in a pipe",
    "futex": "a lock or a thread",
    "poll": "input or a timeout",
    "select": "input or a timeout",
    "accept": "a connection",
    "unix_stream": "a socket",
    "sk_wait": "a socket",
    "wait_woken": "a socket or a terminal",
    "lock_inode": "a file lock",
    "setlk": "a file lock",
    "sigsuspend": "a signal",
    "pause": "a signal",
    "partner": "the other end of a FIFO",
}


class Usage(NamedTuple):
    ran: float  # seconds on a CPU
    waited: float  # seconds ready to run, without one


def usage(process: procfs.Stat) -> Usage:
    threads = procfs.numbered(f"/proc/{process.pid}/task")
    rows = [procfs.read(f"/proc/{process.pid}/task/{thread}/schedstat").split() for thread in threads]
    if not any(rows):
        return Usage(process.ticks / _TICKS, 0.0)
    return Usage(*(sum(int(row[column]) for row in rows if row) / 1e9 for column in (0, 1)))


def age(process: procfs.Stat) -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME) - process.start / _TICKS


class Baseline:
    """A first look at a tree, against which a second shows who has been running."""

    def __init__(self, tree: list[procfs.Stat]) -> None:
        self._taken = time.monotonic()
        self._usage: dict[Identity, Usage] = {each.identity: usage(each) for each in tree}

    @property
    def age(self) -> float:
        return time.monotonic() - self._taken

    def describe(self, tree: list[procfs.Stat]) -> list[Process]:
        window, described = max(self.age, 1e-3), []
        for each in tree:
            before, after = self._usage.get(each.identity, Usage(0, 0)), usage(each)
            process = describe(each)
            process.cpu = round(max(0, after.ran - before.ran) / window, 3)
            process.cpu_wait = round(max(0, after.waited - before.waited) / window, 3)
            process.waits_on = _waits_on(each, tree)
            described.append(process)
        return described


def command_line(pid: int, fallback: str = "") -> str:
    words = procfs.command(pid)
    if any(word.endswith("/_agent/boot.py") for word in words):
        return f"{os.path.basename(words[0])} ({words[-2]})"
    return shorten(clean(shlex.join(words) if words[1:] else words[0] or fallback), 300).replace("\n", " ")


def is_service_keeper(pid: int) -> bool:
    """Whether it is the helper through which `proctor.testing` holds a service."""
    return any(word.endswith("/proctor/testing/_keeper_main.py") for word in procfs.command(pid))


def describe(process: procfs.Stat) -> Process:
    rank = procfs.variable(process.pid, "RANK") or procfs.variable(process.pid, "OMPI_COMM_WORLD_RANK")
    return Process(
        pid=process.pid,
        parent=process.parent,
        command=command_line(process.pid, process.name),
        state=_STATES.get(process.state, process.state),
        label=f"rank {int(rank)}" if rank and rank.isdigit() else "",
    )


def _waits_on(process: procfs.Stat, tree: list[procfs.Stat]) -> str:
    function = procfs.read(f"/proc/{process.pid}/wchan").decode(errors="replace")
    if process.state not in "SD" or function in ("", "0"):
        return ""
    meaning = next((meaning for part, meaning in _WAITS.items() if part in function), function)
    if "pipe" in function or "poll" in function or "select" in function:
        own = _pipes(process.pid, writing="pipe_write" in function)
        others = [
            each.pid for each in tree if each is not process and own & _pipes(each.pid, "pipe_write" not in function)
        ]
        if others:
            meaning += f" (the other end of its pipe is open in pid {', '.join(map(str, others[:5]))})"
    return meaning


def _pipes(pid: int, writing: bool) -> set[str]:
    found = set()
    for descriptor in procfs.numbered(f"/proc/{pid}/fd")[:1024]:
        path = f"/proc/{pid}/fd/{descriptor}"
        try:
            # The link's own permission bits show which end it is.
            if (target := os.readlink(path)).startswith("pipe:") and bool(os.lstat(path).st_mode & 0o200) == writing:
                found.add(target)
        except OSError:
            continue
    return found
