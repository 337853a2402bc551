"""Keys that the user presses while proctor waits."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

if sys.platform == "win32":
    import _winapi
    import msvcrt

    @contextlib.contextmanager
    def reading_keys() -> Iterator[Callable[[], str]]:
        yield _next_key

    def _next_key() -> str:
        try:
            return os.read(0, 1).decode("latin-1") if _winapi.PeekNamedPipe(msvcrt.get_osfhandle(0))[0] else ""
        except OSError:  # it is no pipe
            return msvcrt.getwch() if msvcrt.kbhit() else ""

else:
    import select
    import termios
    import tty

    @contextlib.contextmanager
    def reading_keys() -> Iterator[Callable[[], str]]:
        """Gives a function that returns the next key, or an empty text. A terminal does not wait for Enter."""
        with contextlib.ExitStack() as stack:
            if _in_foreground():
                stack.callback(_restore, termios.tcgetattr(0))
                tty.setcbreak(0, termios.TCSANOW)
            yield _next_key

    def _in_foreground() -> bool:
        try:
            return os.tcgetpgrp(0) == os.getpgrp()
        except OSError:
            return False

    def _restore(modes: list[Any]) -> None:
        if _in_foreground():
            termios.tcsetattr(0, termios.TCSANOW, modes)

    def _next_key() -> str:
        with contextlib.suppress(OSError):
            # A background job that read its terminal would be stopped.
            if (_in_foreground() or not os.isatty(0)) and select.select([0], [], [], 0)[0]:
                return os.read(0, 1).decode("latin-1")
        return ""
