"""Feeds and reads a child's pipes. The child's end is learnt from the process, never from end-of-file."""

import os
import select
import subprocess
import threading
from contextlib import suppress
from typing import IO

from proctor.testing._clock import now

_CHUNK = 1 << 16
_POLL_WITHOUT_PIDFD = 0.002
_LONGEST_POLL = 3600.0  # poll() overflows on a huge timeout
_LINGER = 0.25  # for output that a helper, such as `tee`, passes on just after the child has gone


class Pipes:
    def __init__(self, process: "subprocess.Popen[bytes]", feed: bytes | None) -> None:
        self._process = process
        self._unsent = memoryview(feed or b"")
        self._received: dict[IO[bytes], list[bytes]] = {pipe: [] for pipe in (process.stdout, process.stderr) if pipe}
        self._open = {pipe.fileno(): pipe for pipe in (process.stdin, *self._received) if pipe}
        self._poller = select.poll()
        for descriptor, pipe in self._open.items():
            os.set_blocking(descriptor, False)
            self._poller.register(descriptor, select.POLLOUT if pipe is process.stdin else select.POLLIN)

    def wait_for_exit(self, deadline: float) -> bool:
        """False if the child is still running at the deadline."""
        try:
            handle = os.pidfd_open(self._process.pid)
        except (AttributeError, OSError):  # an old kernel, or a Python built against one
            handle = None
        if handle is not None:
            self._poller.register(handle, select.POLLIN)
        try:
            while self._process.poll() is None:
                if (left := deadline - now()) <= 0:
                    return False
                self.pump(min(left, _POLL_WITHOUT_PIDFD if handle is None else _LONGEST_POLL))
            return True
        finally:
            if handle is not None:
                self._poller.unregister(handle)
                os.close(handle)

    def pump(self, seconds: float) -> None:
        """Move what can be moved, waiting at most `seconds` for there to be any."""
        for descriptor, _ in self._poller.poll(int(seconds * 1000) + 1):
            with suppress(BlockingIOError):
                if descriptor not in self._open:
                    continue
                if self._open[descriptor] is self._process.stdin:
                    self._write(descriptor)
                else:
                    self._read(descriptor)

    def collect(self) -> tuple[bytes | None, bytes | None]:
        """All that the child, which has ended, wrote to stdout and stderr."""
        self._close_stdin()
        deadline = now() + _LINGER
        while self._open:
            left = deadline - now()
            self.pump(max(left, 0))
            if left <= 0:
                break
        stdout, stderr = self._process.stdout, self._process.stderr
        return b"".join(self._received[stdout]) if stdout else None, b"".join(
            self._received[stderr]
        ) if stderr else None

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
        # A pipe holds at most 1 MiB, so that one read after the child's end gets all that it wrote.
        if chunk := os.read(descriptor, _CHUNK if self._process.returncode is None else 1 << 20):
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
