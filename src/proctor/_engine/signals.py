"""The signals that proctor itself gets, and a clock that stands still while it is suspended."""

import contextlib
import os
import signal
import struct
import time
from collections.abc import Callable

from proctor._agent import procfs
from proctor._process import libc

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_FROM_KERNEL = 0x80  # si_code of what a terminal sends to its foreground group
_RECORD = struct.Struct("IiiI112x")  # signalfd_siginfo: number, errno, code, sender
_ECHO = 0.25  # seconds within which the same signal again is a launcher passing it on, not a second request
_GAP = 0.3  # seconds without a look at the clock that, with SIGCONT, mean a suspension


class Signals:
    """While this is open the signals are blocked, and read from a descriptor, which tells where each came from."""

    def __init__(self) -> None:
        self.stop: int | None = None  # the signal that asked to stop; any other outranks INT
        self.requests = 0
        self.from_terminal = False
        self.in_debugger: Callable[[], bool] = lambda: False
        self.groups: Callable[[], set[int]] = set  # the process groups that the terminal does not reach
        self._latest = (0, 0.0)
        self._looked, self._suspended = time.monotonic(), 0.0
        # One that was ignored at the start, as under nohup, stays ignored.
        wanted = [each for each in (*_STOPPING, signal.SIGTSTP) if signal.getsignal(each) != signal.SIG_IGN]
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, [*wanted, signal.SIGCONT])
        self.descriptor = libc.signalfd([*wanted, signal.SIGCONT])

    def close(self) -> None:
        self.read()
        os.close(self.descriptor)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def now(self) -> float:
        """Seconds, not counting suspensions."""
        looked = time.monotonic()
        if looked - self._looked > _GAP and signal.SIGCONT in signal.sigpending():
            self._suspended += looked - self._looked
        self._looked = looked
        return looked - self._suspended

    def read(self) -> None:
        while True:
            self.now()
            try:
                number, _, code, sender = _RECORD.unpack(os.read(self.descriptor, _RECORD.size))
            except BlockingIOError:
                return
            if number == signal.SIGTSTP:
                self._suspend()
            elif number != signal.SIGCONT and not self._is_for_the_tests(number, code, sender):
                self._ask_to_stop(number, code == _FROM_KERNEL)

    def _is_for_the_tests(self, number: int, code: int, sender: int) -> bool:
        """Ctrl-C at a debugger's prompt; or a test signalling its process group, which on a terminal is proctor's."""
        if code == _FROM_KERNEL:
            return number == signal.SIGINT and self.in_debugger()
        return any(each.pid == sender and each.group == os.getpgrp() for each in procfs.descendants(os.getpid()))

    def _ask_to_stop(self, number: int, from_terminal: bool) -> None:
        if number == self._latest[0] and self._looked - self._latest[1] < _ECHO:
            self.from_terminal = self.from_terminal or from_terminal
            return
        self._latest = (number, self._looked)
        self.requests += 1
        if self.stop in (None, signal.SIGINT):
            self.stop, self.from_terminal = number, from_terminal

    def _suspend(self) -> None:
        groups = self.groups()
        _signal_groups(groups, signal.SIGTSTP)
        os.kill(os.getpid(), signal.SIGTSTP)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])  # here it stands until it is continued
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
        _signal_groups(groups, signal.SIGCONT)


def _signal_groups(groups: set[int], number: int) -> None:
    for group in groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)
