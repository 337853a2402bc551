"""The supervisor's own signals, which Python writes to a pipe. Who sent one is not known."""

import os
import signal

from ..posix.control import watched_signals
from ..posix.terminal import is_in_foreground
from . import processes


class SignalSource:
    def __init__(self) -> None:
        self._continued = False
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._reader, False)
        os.set_blocking(self._writer, False)
        self._wakeup = signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
        self._handlers = {number: signal.signal(number, self._note) for number in watched_signals()}

    def _note(self, number: int, frame: object) -> None:
        self._continued = self._continued or number == signal.SIGCONT

    def fileno(self) -> int:
        return self._reader

    def close(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        signal.set_wakeup_fd(self._wakeup)
        os.close(self._reader)
        os.close(self._writer)

    def was_suspended(self) -> bool:
        return self._continued

    def next(self, running: list[int]) -> tuple[int, bool] | None:
        """In a terminal's foreground, an INT or a QUIT is taken for a key."""
        try:
            number = os.read(self._reader, 1)[0]
        except BlockingIOError:
            return None
        self._continued = False
        if number == signal.SIGTSTP:
            processes.control.suspend(running)
        if number in (signal.SIGTSTP, signal.SIGCONT) or number not in self._handlers:
            return 0, False
        return number, number in (signal.SIGINT, signal.SIGQUIT) and is_in_foreground()
