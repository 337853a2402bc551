"""The console's modes, and output that passes through the supervisor."""

import _winapi
import errno
import msvcrt
import os
from ctypes.wintypes import DWORD

from . import api, sockets

_ESCAPE_SEQUENCES = 0x4  # ENABLE_VIRTUAL_TERMINAL_PROCESSING


def _mode(descriptor: int) -> int | None:
    """None unless it is a console. `isatty` says yes of NUL too."""
    try:
        return mode.value if api.GetConsoleMode(msvcrt.get_osfhandle(descriptor), mode := DWORD()) else None
    except OSError:
        return None


def write(descriptor: int, data: bytes | bytearray) -> int:
    """A console would read the bytes in its code page. Python's own file object passes them on as characters."""
    try:
        with open(descriptor, "wb", buffering=0, closefd=False) as stream:
            return stream.write(data)
    except OSError as error:  # the C runtime calls a pipe without a reader an invalid argument
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) if error.errno == errno.EINVAL else error from None


def is_one_stream(first: int, second: int) -> bool:
    """Pipes have no number, and so all look alike to `os.path.sameopenfile`."""
    return os.fstat(first).st_ino != 0 and os.path.sameopenfile(first, second)


def is_terminal(descriptor: int) -> bool:
    return _mode(descriptor) is not None


def shows_colours(descriptor: int) -> bool:
    mode = _mode(descriptor)
    return mode is not None and bool(api.SetConsoleMode(msvcrt.get_osfhandle(descriptor), mode | _ESCAPE_SEQUENCES))


class TerminalModes:
    def __init__(self) -> None:
        self._saved = _mode(0)

    def restore(self) -> None:
        if self._saved is not None:
            api.SetConsoleMode(msvcrt.get_osfhandle(0), self._saved)


def output_is_blocked() -> bool:
    """Windows does not tell."""
    return False


class OutputPipe:
    """Carries a command's stream to a thread of the supervisor. The command writes to `path`."""

    def __init__(self, directory: str) -> None:
        self.path = sockets.new_address()
        self._pipe = sockets.Connection(sockets.new_pipe(self.path, first=True), blocking=True)
        self._opened = _winapi.ConnectNamedPipe(self._pipe.fileno(), overlapped=True)
        self._finished: int = api.CreateEvent(None, True, False, None)
        self._at_end = False

    def read(self) -> bytes:
        """Blocks. Returns b"" once all that was written before `finish` is read, though a leak may hold the pipe."""
        while not self._at_end:
            if self._opened.event in sockets.wait([self._opened.event, self._finished], [], float("inf")):
                self._at_end = self._finished in sockets.wait([self._pipe.fileno(), self._finished], [], float("inf"))
                if (data := self._pipe.receive()) is not None:
                    return data
            else:
                self._at_end = self._finished in sockets.wait([self._finished], [], 0)
        return b""

    def finish(self) -> None:
        """May be called from another thread, also after `close`."""
        api.SetEvent(self._finished)

    def close(self) -> None:
        self._at_end = True
        sockets.cancel(self._opened)
        self._pipe.close()

    def __del__(self) -> None:
        if hasattr(self, "_finished"):
            api.CloseHandle(self._finished)
