"""The terminal's modes, and output that passes through the supervisor."""

import os
import select
import termios
from typing import Any

from .descriptors import wait

_PIPE_CAPACITY = 1 << 20  # the most that a pipe can hold


class TerminalModes:
    """Saves the modes, since a process that is killed cannot put them back."""

    def __init__(self) -> None:
        self._saved = _modes()

    def restore(self) -> None:
        if self._saved and _modes():
            termios.tcsetattr(0, termios.TCSANOW, self._saved)


def _modes() -> list[Any] | None:
    """Those of standard input, if it is a terminal and proctor is in its foreground."""
    try:
        return termios.tcgetattr(0) if os.tcgetpgrp(0) == os.getpgrp() else None
    except (OSError, termios.error):
        return None


def write(descriptor: int, data: bytes | bytearray) -> int:
    """For text in the encoding that Python has chosen for the stream."""
    return os.write(descriptor, data)


def is_one_stream(first: int, second: int) -> bool:
    return os.path.sameopenfile(first, second)


def is_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor)


shows_colours = is_terminal


def is_in_foreground() -> bool:
    """Whether the keys of the controlling terminal signal this process."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def output_is_blocked() -> bool:
    """Whether a write to proctor's stdout or stderr would wait for its reader, such as a pager."""
    try:
        return len(select.select([], [1, 2], [], 0)[1]) < 2  # macOS cannot poll() a terminal
    except OSError:
        return False


class OutputPipe:
    """Carries a command's stream to a thread of the supervisor. The command writes to `path`."""

    def __init__(self, directory: str) -> None:
        self.path = os.path.join(os.path.abspath(directory), f"pipe-{os.urandom(6).hex()}")
        os.mkfifo(self.path, 0o600)
        self._reader = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        self._writer = os.open(self.path, os.O_WRONLY)  # so that the pipe does not look closed before the start
        self._finished, self._finish = os.pipe()
        self._at_end = self._closed = False

    def read(self) -> bytes:
        """Blocks. Returns b"" once all that was written before `finish` is read, though a leak may hold the pipe."""
        while not self._at_end:
            self._at_end = self._finished in wait([self._reader, self._finished], [], float("inf"))
            try:
                return os.read(self._reader, _PIPE_CAPACITY)
            except BlockingIOError:
                continue
        return b""

    def finish(self) -> None:
        """May be called from another thread, also after `close`."""
        finish, self._finish = self._finish, -1
        if finish >= 0:
            os.close(finish)

    def close(self) -> None:
        """From now on, writers get SIGPIPE."""
        if not self._closed:
            self._closed = self._at_end = True
            for descriptor in (self._reader, self._writer, self._finished):
                os.close(descriptor)
            if os.path.exists(self.path):
                os.unlink(self.path)

    def __del__(self) -> None:
        if hasattr(self, "_finish"):
            self.finish()
