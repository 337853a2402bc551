"""Writing to a stream that may be closed, full or never read, without raising and without waiting for ever."""

import contextlib
import os
import select
import stat
import time
from collections.abc import Iterator


class Outlet:
    """Bytes wait in a backlog, in order, until the reader takes them."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._backlog = bytearray()
        self._idle = 0.0  # seconds spent waiting since the reader last took anything
        self.error: OSError | None = None
        try:
            self._mode = os.fstat(descriptor).st_mode
        except OSError as error:
            self._mode, self.error = 0, error

    @property
    def waiting(self) -> int:
        return len(self._backlog)

    def send(self, data: bytes, patience: float, limit: float = float("inf")) -> None:
        """Give up once the reader has taken nothing for `patience` seconds, or after `limit` seconds in all."""
        if self.error:
            return
        self._backlog += data
        if not self._backlog:
            return
        try:
            with self._opened() as (descriptor, most):
                self._drain(descriptor, most, patience, time.monotonic() + limit)
        except OSError as error:
            self.error = error
            self._backlog.clear()

    def ends_a_line(self) -> bool | None:
        """Whether the last byte, whoever wrote it, is a newline. Only a file can tell."""
        if not stat.S_ISREG(self._mode):
            return None
        try:
            with open(f"/proc/self/fd/{self._descriptor}", "rb", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                return not size or os.pread(file.fileno(), 1, size - 1) == b"\n"
        except OSError:
            return None

    def _drain(self, descriptor: int, most: int, patience: float, end: float) -> None:
        poller = select.poll()
        poller.register(descriptor, select.POLLOUT)
        while self._backlog:
            wait = max(0.0, min(patience - self._idle, end - time.monotonic(), 1.0))
            if poller.poll(wait * 1000):
                with contextlib.suppress(BlockingIOError):  # another writer was quicker
                    del self._backlog[: os.write(descriptor, self._backlog[:most])]
                    self._idle = 0.0
            elif wait:
                self._idle += wait
            else:
                return

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[int, int]]:
        """A descriptor, and how much to write to it at once.

        The tests share the pipe, so they may fill it between our poll and our write, and O_NONBLOCK would change it
        for them too. Opening it again gives flags of our own.
        """
        own = None
        if stat.S_ISFIFO(self._mode):
            with contextlib.suppress(OSError):
                own = os.open(f"/proc/self/fd/{self._descriptor}", os.O_WRONLY | os.O_NONBLOCK)
        if own is None:
            yield self._descriptor, 1 << 16 if stat.S_ISREG(self._mode) else 1024
            return
        try:
            yield own, 1 << 16
        finally:
            os.close(own)
