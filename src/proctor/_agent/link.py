"""The agent's connection to the supervisor."""

from __future__ import annotations

import _thread
import contextlib
import errno
from typing import Any, Literal, TypeVar

from .._os import sockets
from .._os.real import Real
from .._protocol import codec, commands, messages

_Command = TypeVar("_Command")
_CLOSED_STATUS = 70  # of a process whose supervisor has closed the connection


class Link:
    """Any thread may send. A forked copy of the process stays silent."""

    def __init__(self, contact: str) -> None:
        """`contact` is the value of `LINK_VARIABLE`."""
        self.pid = Real.getpid()
        self._token, self._address = contact.split(" ", 1)
        self._closed = False
        self._send_lock = _thread.RLock()  # a signal handler or a finalizer may send in the middle of a send
        self._read_lock = _thread.RLock()
        self._sending = False
        self._unsent: list[bytes] = []
        self._inbox: list[Any] = []
        self._connect()

    @property
    def forked(self) -> bool:
        return Real.getpid() != self.pid

    def fileno(self) -> int:
        return self._connection.fileno()

    def close(self) -> None:
        self._connection.close()

    def exit_if_closed(self) -> None:
        """The supervisor closes the connection before it ends a process. One that survives TERM runs no more tests."""
        if self._closed:
            Real.exit(_CLOSED_STATUS)

    # Sending.

    def queue(self, message: tuple[Any, ...]) -> None:
        """Send with the next `send`. Only for messages whose loss in a crash makes nothing look better."""
        self._unsent.append(codec.encode(message))

    def send(self, message: tuple[Any, ...]) -> None:
        if Real.getpid() != self.pid:
            return
        frame = codec.encode(message)
        with self._send_lock:
            self._unsent.append(frame)
            if self._sending:
                return  # the call that this one interrupted sends it
            self._sending = True
            try:
                while self._unsent:
                    frames, self._unsent = self._unsent, []
                    self._write(b"".join(frames))
            finally:
                self._sending = False

    def _write(self, data: bytes) -> None:
        while data and not self._closed:
            try:
                data = data[self._connection.send(data) :]
            except OSError as error:
                self._reconnect(error)

    def send_and_wait(self, message: tuple[Any, ...]) -> None:
        """For the messages that are answered with `Proceed`."""
        if not self.forked:
            self.send(message)
            self.receive(commands.Proceed)

    def share_file(self, name: Literal["stacks", "stdout", "stderr"], descriptor: int) -> None:
        """Let the supervisor read an open file, even when this process is dead."""
        with self._send_lock, contextlib.suppress(OSError):
            message = messages.SharedFile(name, sockets.file_handle(descriptor))
            self._connection.send_with_file(codec.encode(message), descriptor)

    # Receiving.

    def receive(self, *kinds: type[_Command]) -> _Command:
        """Wait for a command of one of these kinds. Others keep their place."""
        while True:
            with self._read_lock:
                for at, command in enumerate(self._inbox):
                    if isinstance(command, kinds):
                        del self._inbox[at]
                        return command
                self._read(wait=True)
            self.exit_if_closed()

    def arrived(self, *kinds: type) -> list[Any]:
        """The commands of these kinds that have arrived, without waiting for any."""
        if not self._read_lock.acquire(blocking=False):
            return []  # another thread is waiting for its answer
        try:
            while self._read(wait=False):
                pass
            if not self._inbox:
                return []
            found = [each for each in self._inbox if isinstance(each, kinds)]
            self._inbox = [each for each in self._inbox if not isinstance(each, kinds)]
            return found
        finally:
            self._read_lock.release()

    def take_file(self) -> int | None:
        """The descriptor that came with the command just received."""
        return self._connection.take_file(0, 0)

    def _read(self, wait: bool) -> bool:
        """Returns whether there may be more to read."""
        try:
            data = None if self._closed else self._connection.receive(wait)
        except OSError as error:
            with self._send_lock:
                self._reconnect(error)
            return False
        if data == b"":
            self._closed = True
        elif data:
            self._inbox += self._decoder.feed(data)
        return bool(data)

    def _connect(self) -> None:
        self._connection = sockets.connect(self._address)
        self._decoder = codec.Decoder()
        self._connection.send(codec.encode(messages.Hello(self._token, self.pid)))

    def _reconnect(self, error: OSError) -> None:
        """Connect again if a test has closed the descriptor. Any other error means that the supervisor has."""
        self._closed = True
        if error.errno in (errno.EBADF, errno.ENOTSOCK):
            with contextlib.suppress(OSError):
                self._connect()
                self._closed = False
