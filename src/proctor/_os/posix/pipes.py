"""Feeds and reads a child's pipes. The child's end is learnt from the process, never from end-of-file."""

import os
import select
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from ..real import Real

_CHUNK = 1 << 16
_PIPE_CAPACITY = 1 << 20
_POLL_WITHOUT_HANDLE = 0.002  # seconds
_LONGEST_POLL = 3600.0  # poll() overflows on a huge timeout


class Pipes:
    """`open_handle` gives a descriptor that is readable once a process has ended, where the system has such."""

    def __init__(
        self, process: "subprocess.Popen[bytes]", feed: bytes | None, open_handle: Callable[[int], int | None]
    ) -> None:
        self._process, self._open_handle = process, open_handle
        self._unsent = memoryview(feed or b"")
        self._received: dict[IO[bytes], list[bytes]] = {pipe: [] for pipe in (process.stdout, process.stderr) if pipe}
        self._open = {pipe.fileno(): pipe for pipe in (process.stdin, *self._received) if pipe}
        self._poller = select.poll()  # not Real's, so that under gevent the other greenlets go on
        for descriptor, pipe in self._open.items():
            os.set_blocking(descriptor, False)
            self._poller.register(descriptor, select.POLLOUT if pipe is process.stdin else select.POLLIN)

    def wait_for_exit(self, deadline: float) -> bool:
        """False if the child is still running at the deadline."""
        if (handle := self._open_handle(self._process.pid)) is not None:
            self._poller.register(handle, select.POLLIN)
        try:
            while self._process.poll() is None:
                if (left := deadline - Real.monotonic()) <= 0:
                    return False
                self.pump(min(left, _POLL_WITHOUT_HANDLE if handle is None else _LONGEST_POLL))
            return True
        finally:
            if handle is not None:
                self._poller.unregister(handle)
                os.close(handle)

    def pump(self, seconds: float) -> None:
        """Move what can be moved, waiting at most `seconds` for there to be any."""
        for descriptor, _ in self._poller.poll(int(seconds * 1000) + 1):
            with suppress(BlockingIOError):
                if self._open.get(descriptor) in self._received:
                    self._read(descriptor)
                elif descriptor in self._open:
                    self._write(descriptor)

    def collect(self, deadline: float) -> list[bytes | None]:
        """All that the child, which has ended, wrote to stdout and stderr, and what others add by the deadline."""
        self._close_stdin()
        while self._open:
            left = deadline - Real.monotonic()
            self.pump(max(left, 0))
            if left <= 0:
                break
        pipes = self._process.stdout, self._process.stderr
        return [b"".join(self._received[pipe]) if pipe else None for pipe in pipes]

    def close(self) -> None:
        self._close_stdin()
        for descriptor in list(self._open):
            # A daemon that the child started would die of SIGPIPE at its next write if nobody went on reading.
            threading.Thread(target=_discard, args=(os.dup(descriptor),), name="proctor-drain", daemon=True).start()
            self._close(descriptor)

    def _write(self, descriptor: int) -> None:
        try:
            self._unsent = self._unsent[os.write(descriptor, self._unsent[:_CHUNK]) :]
        except BrokenPipeError:
            self._unsent = self._unsent[:0]
        if not self._unsent:
            self._close(descriptor)

    def _read(self, descriptor: int) -> None:
        # After the child's end, one read must get all that it wrote.
        if chunk := os.read(descriptor, _CHUNK if self._process.returncode is None else _PIPE_CAPACITY):
            self._received[self._open[descriptor]].append(chunk)
        else:
            self._close(descriptor)

    def _close_stdin(self) -> None:
        for descriptor, pipe in list(self._open.items()):
            if pipe is self._process.stdin:
                self._close(descriptor)

    def _close(self, descriptor: int) -> None:
        self._poller.unregister(descriptor)
        self._open.pop(descriptor).close()


def _discard(descriptor: int) -> None:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    with suppress(OSError):
        while poller.poll() and os.read(descriptor, _CHUNK):
            pass
        os.close(descriptor)
