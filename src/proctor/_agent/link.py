"""The agent's line to the supervisor."""

from __future__ import annotations

import _socket
import _thread
import array
import contextlib
import errno
import fcntl
from collections import deque
from typing import TYPE_CHECKING, Any

from . import wire
from .real import Real

if TYPE_CHECKING:
    from .wire import Message

_HIGH_DESCRIPTOR = 200  # out of the way of the numbers that tests expect to get, or put things on
_ABANDONED = 70  # the status of a process whose supervisor has given it up


def out_of_the_way(descriptor: int) -> int:
    try:
        moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _HIGH_DESCRIPTOR)
    except OSError:
        return descriptor
    Real.close(descriptor)
    return moved


class _Socket(_socket.socket):
    def __del__(self) -> None:
        """It stays open to the very end, without a ResourceWarning."""
        self.detach()


class Link:
    """Any thread may send. A forked copy stays silent."""

    def __init__(self, address: str) -> None:
        self.pid = Real.getpid()
        self._address = "\0" + address
        self._socket = self._connect()
        self._cut = False
        self._lock = _thread.RLock()  # a signal handler or a finalizer may send in the middle of a send
        self._unsent: list[bytes] = []
        self._unpacker = wire.Unpacker()
        self._inbox: deque[Message] = deque()

    @property
    def forked(self) -> bool:
        return Real.getpid() != self.pid

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def queue(self, *message: object) -> None:
        """Send with the next `send`. For news that may be lost in a crash without making anything look better."""
        self._unsent.append(wire.pack(message))

    def send(self, *message: object) -> None:
        if Real.getpid() != self.pid:
            return
        frame = wire.pack(message)
        with self._lock:
            queued, self._unsent = self._unsent, []
            data = b"".join([*queued, frame]) if queued else frame
            while data and not self._cut:
                try:
                    data = data[self._socket.send(data, _socket.MSG_NOSIGNAL) :]
                except OSError as error:
                    self._mend(error)

    def send_file(self, name: str, descriptor: int) -> None:
        """Share an open file, so that the supervisor can read it when this process is dead."""
        rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, array.array("i", [descriptor]))]
        with self._lock, contextlib.suppress(OSError):
            self._socket.sendmsg([wire.pack(("file", name))], rights, _socket.MSG_NOSIGNAL)

    def leave_if_abandoned(self) -> None:
        """The supervisor cuts the line before it ends a process. One that outlives TERM must start no other test."""
        if self._cut:
            Real.exit(_ABANDONED)

    def wait_for_orders(self) -> dict[str, Any]:
        orders: dict[str, Any] = self.receive("orders")[1]
        return orders

    def ask(self, *message: object) -> Message:
        self.send(*message)
        return self.receive("answer")[1:]

    def receive(self, *kinds: str) -> Message:
        """Wait for a message of one of these kinds. Others keep their place."""
        while True:
            for message in self._inbox:
                if message[0] in kinds:
                    self._inbox.remove(message)
                    return message
            self._read(0)

    def arrived(self, wait: bool) -> list[Message]:
        """All that has arrived; with `wait`, at least one message."""
        while self._read(_socket.MSG_DONTWAIT if self._inbox or not wait else 0):
            pass
        messages = list(self._inbox)
        self._inbox.clear()
        return messages

    def _read(self, flags: int) -> bool:
        try:
            data = self._socket.recv(1 << 17, flags)
        except BlockingIOError:
            return False
        except OSError as error:
            self._mend(error)
        else:
            self._cut = not data
            self._inbox += self._unpacker.feed(data)
        self.leave_if_abandoned()
        return True

    def _connect(self) -> _Socket:
        connection = _Socket(_socket.AF_UNIX)
        connection = _Socket(fileno=out_of_the_way(connection.detach()))
        connection.setblocking(True)
        connection.connect(self._address)
        return connection

    def _mend(self, error: OSError) -> None:
        """Call again if a test has closed the descriptor."""
        self._cut = True
        if error.errno in (errno.EBADF, errno.ENOTSOCK):
            with contextlib.suppress(OSError):
                self._socket, self._cut = self._connect(), False
