"""Writing to a stream that may be closed, full or never read, without raising and without waiting for ever."""

import os
import stat
import threading
import time

from proctor._os.terminal import write

_CHUNK = 4096  # bytes; a slow reader shows that it is alive by taking this much
_RETRY_DELAY = 0.01  # seconds, where another process has made the stream non-blocking


class Writer:
    """Bytes wait in a backlog, in order, until the reader takes them.

    A thread does the writing, and only it ever blocks. Making the stream non-blocking instead would change it for
    the tests too, which share it.
    """

    def __init__(self, descriptor: int) -> None:
        """Raises OSError if the descriptor is closed."""
        self._descriptor = descriptor
        self._is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        self._backlog = bytearray()  # the thread runs exactly while this is not empty
        self._changed = threading.Condition()
        self._idle = 0.0  # seconds spent in `send` since the reader last took anything
        self.error: OSError | None = None

    @property
    def waiting(self) -> int:
        return len(self._backlog)

    def send(self, data: bytes, timeout: float, limit: float = float("inf")) -> None:
        """Stop waiting once the reader has taken nothing for `timeout` seconds, or after `limit` seconds in all."""
        with self._changed:
            if self.error:
                return
            end = time.monotonic() + limit
            if data and not self._backlog:
                threading.Thread(target=self._drain, name="proctor-output", daemon=True).start()
            self._backlog += data
            while self._backlog and (wait := min(timeout - self._idle, end - time.monotonic(), 0.1)) > 0:
                self._idle += wait
                self._changed.wait(wait)

    def ends_a_line(self) -> bool | None:
        """Whether the last byte, whoever wrote it, is a newline. None unless the stream is a file that can be read."""
        if not self._is_file:
            return None
        try:
            with open(f"/dev/fd/{self._descriptor}", "rb", buffering=0) as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
                return file.read(1) in (b"", b"\n")
        except OSError:
            return None

    def _drain(self) -> None:
        while True:
            with self._changed:
                chunk = self._backlog[:_CHUNK]
            try:
                written = write(self._descriptor, chunk)
            except BlockingIOError:
                time.sleep(_RETRY_DELAY)
                continue
            except OSError as error:
                written, self.error = 0, error
            with self._changed:
                del self._backlog[: None if self.error else written]
                self._idle = 0.0
                if not self._backlog:
                    self._changed.notify_all()
                    return
