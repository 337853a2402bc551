"""The supervisor's own signals, blocked and read from a descriptor, which tells where each came from."""

import os
import signal
import struct

from ..posix import process  # noqa: F401 (it must note the signal mask before any is blocked)
from . import libc, processes

_WATCHED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)
_FROM_KERNEL = 0x80  # the si_code of what a terminal sends to its foreground group
_RECORD = struct.Struct("IiiI112x")  # signalfd_siginfo: number, errno, code, sender


class SignalSource:
    def __init__(self) -> None:
        # One that was ignored at the start, as under nohup, stays ignored.
        wanted = [signal.SIGCONT, *(each for each in _WATCHED if signal.getsignal(each) != signal.SIG_IGN)]
        self._descriptor = libc.signalfd(list(wanted))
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
            _suspend(running)
        if number in (signal.SIGTSTP, signal.SIGCONT) or (code != _FROM_KERNEL and _is_a_test(sender)):
            return 0, False
        return number, code == _FROM_KERNEL


def _is_a_test(sender: int) -> bool:
    """A test may signal its own process group, which on a terminal is proctor's too."""
    return any(each.pid == sender and each.group == os.getpgrp() for each in processes.descendants(os.getpid()))


def _suspend(running: list[int]) -> None:
    """Ctrl-Z: stop the groups that the terminal does not reach, and then this process."""
    groups = {each.group for each in map(processes.find, running) if each} - {os.getpgrp()}
    processes.send_to_groups(groups, signal.SIGTSTP)
    signal.raise_signal(signal.SIGTSTP)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])  # here it stands until it is continued
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
    processes.send_to_groups(groups, signal.SIGCONT)
