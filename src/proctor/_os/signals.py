"""The signals that ask proctor itself to stop, and a clock that stands still while it is suspended."""

import signal
import sys
import time
from collections.abc import Iterable

from . import NATIVE_LINUX

if sys.platform == "win32":
    from .windows.signals import SignalSource
elif sys.platform == "linux" and NATIVE_LINUX:
    from .linux.signals import SignalSource
else:
    from .portable.signals import SignalSource

_ECHO = 0.25  # seconds within which the same signal again is a launcher passing it on, not a second request
_GAP = 0.3  # seconds without a look at the clock that, with SIGCONT, mean a suspension


class Signals:
    """While this is open, those signals interrupt nothing. They wait until `read` is called."""

    def __init__(self) -> None:
        self.stop: int | None = None  # the signal that asked to stop; any other outranks INT
        self.requests = 0
        self.from_terminal = False
        self._latest = (0, 0.0)
        self._looked, self._suspended = time.monotonic(), 0.0
        self._source = SignalSource()

    def fileno(self) -> int:
        return self._source.fileno()

    def close(self) -> None:
        self.read()
        self._source.close()

    def now(self) -> float:
        """Seconds, not counting suspensions."""
        looked = time.monotonic()
        if looked - self._looked > _GAP and self._source.was_suspended():
            self._suspended += looked - self._looked
        self._looked = looked
        return looked - self._suspended

    def read(self, debugging: bool = False, running: Iterable[int] = ()) -> None:
        """While `debugging`, Ctrl-C is the debugger's. Ctrl-Z also suspends the groups of the `running` pids."""
        pids = list(running)
        self.now()
        while found := self._source.next(pids):
            self.now()
            number, from_terminal = found
            if debugging and from_terminal and number == signal.SIGINT:
                self._latest = (number, self._looked)  # a launcher may be about to pass it on too
            elif number:
                self._ask_to_stop(number, from_terminal)

    def _ask_to_stop(self, number: int, from_terminal: bool) -> None:
        if number == self._latest[0] and self._looked - self._latest[1] < _ECHO:
            self.from_terminal = self.from_terminal or from_terminal
            return
        self._latest = (number, self._looked)
        self.requests += 1
        if self.stop in (None, signal.SIGINT):
            self.stop, self.from_terminal = number, from_terminal
