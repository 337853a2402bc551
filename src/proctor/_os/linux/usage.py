"""What another process uses and waits on, from /proc."""

import os
import time

from ..process_info import ProcessInfo
from . import procfs
from .processes import command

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


def age(process: ProcessInfo) -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME) - process.identity[1] / procfs.TICKS


def cpu_times(process: ProcessInfo) -> tuple[float, float]:
    """Seconds run, threads that have ended included, and seconds that its live threads have waited for a CPU."""
    try:
        ran = time.clock_gettime(~process.pid << 3 | 2)  # the clock that clock_getcpuclockid(3) would name
    except OSError:
        ran = sum(map(int, procfs.stat(process.pid)[14:16])) / procfs.TICKS
    threads = procfs.numbered(f"/proc/{process.pid}/task")
    rows = [procfs.read(f"/proc/{process.pid}/task/{thread}/schedstat").split() for thread in threads]
    return ran, sum(int(row[1]) for row in rows if row) / 1e9


def resident_memory(process: ProcessInfo) -> int:
    """In bytes, and cheap to ask."""
    pages = procfs.read(f"/proc/{process.pid}/statm").split()
    return int(pages[1]) * procfs.PAGE if pages else 0


def proportional_memory(process: ProcessInfo) -> int:
    """In bytes, with each shared page divided among its users."""
    kilobytes = procfs.number_after(b"\nPss:", f"/proc/{process.pid}/smaps_rollup")
    return resident_memory(process) if kilobytes is None else kilobytes * 1024


def is_python(pid: int) -> bool:
    try:
        program = os.path.basename(os.readlink(f"/proc/{pid}/exe"))
    except OSError:
        program = os.path.basename(command(pid)[0])
    return program.startswith("python") or b"/libpython" in procfs.read(f"/proc/{pid}/maps")


def waits_on(process: ProcessInfo, tree: list[ProcessInfo]) -> str:
    """In words; empty if it is not waiting, or the kernel does not say."""
    function = procfs.read(f"/proc/{process.pid}/wchan").decode(errors="replace")
    if process.state not in ("sleeping", "in the kernel") or function in ("", "0"):
        return ""
    meaning = next((meaning for part, meaning in _WAITS.items() if part in function), function)
    if "pipe" in function or "poll" in function or "select" in function:
        own = _pipes(process.pid, writing="pipe_write" in function)
        others = [
            each.pid
            for each in tree
            if each.pid != process.pid and own & _pipes(each.pid, "pipe_write" not in function)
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
