"""Facts about processes that hold on every POSIX system."""

import os
import signal

from ..process_info import ProcessInfo

SIGNAL_MASK = sorted(map(int, signal.pthread_sigmask(signal.SIG_BLOCK, [])))  # from before proctor blocked any


def has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def shares_terminal(process: ProcessInfo) -> bool:
    """Whether it is in proctor's own process group, so that the terminal's Ctrl-C reaches it."""
    return process.group == os.getpgrp()


def crash_name(status: int) -> str | None:
    """What killed a process that ended with this status. None for an ordinary exit."""
    if status >= 0:
        return None
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"SIG{-status}"
