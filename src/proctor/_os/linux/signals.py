"""The supervisor's own signals, blocked and read from a descriptor, which tells where each came from."""

import os
import signal
import struct

from ..posix.control import watched_signals
from . import libc, processes

_FROM_KERNEL = 0x80  # the si_code of what a terminal sends to its foreground group
_RECORD = struct.Struct("IiiI112x")  # signalfd_siginfo: number, errno, code, sender


class SignalSource:
    def __init__(self) -> None:
        wanted = watched_signals()
        self._descriptor = libc.signalfd(wanted)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, wanted)

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        os.close(self._descriptor)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def was_suspended(self) -> bool:
        """Whether this process has been continued since the last `next`."""
        return signal.SIGCONT in signal.sigpending()

    def next(self, running: list[int]) -> tuple[int, bool] | None:
        """The next signal and whether the terminal sent it. The number is 0 for one that asks nothing of proctor."""
        try:
            number, _, code, sender = _RECORD.unpack(os.read(self._descriptor, _RECORD.size))
        except BlockingIOError:
            return None
        if number == signal.SIGTSTP:
            processes.control.suspend(running)
        if number in (signal.SIGTSTP, signal.SIGCONT) or (code != _FROM_KERNEL and _is_a_test(sender)):
            return 0, False
        return number, code == _FROM_KERNEL


def _is_a_test(sender: int) -> bool:
    """A test may signal its own process group, which on a terminal is proctor's too."""
    return any(each.pid == sender and each.group == os.getpgrp() for each in processes.descendants(os.getpid()))
