"""The signals that a terminal or a CI runner sends to the supervisor."""

import os
import signal

from ..processes import find
from .control import send_to_groups

_WATCHED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)


def watched_signals() -> list[int]:
    """One that was ignored at the start, as under nohup, stays ignored."""
    return [signal.SIGCONT, *(each for each in _WATCHED if signal.getsignal(each) != signal.SIG_IGN)]


def suspend(running: list[int]) -> None:
    """Ctrl-Z: stop the groups that the terminal does not reach, and then this process."""
    groups = {each.group for each in map(find, running) if each} - {os.getpgrp()}
    send_to_groups(groups, signal.SIGTSTP)
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
    signal.raise_signal(signal.SIGTSTP)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])  # here it stands until it is continued
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    signal.signal(signal.SIGTSTP, handler)
    send_to_groups(groups, signal.SIGCONT)
