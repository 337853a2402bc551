"""One end of a Unix socket."""

from __future__ import annotations

import _socket
import array
import os
import sys

from ..real import Real
from .descriptors import out_of_the_way

_CHUNK = 1 << 17
_ROOM_FOR_FILES = _socket.CMSG_SPACE(64 * 4)
_NO_SIGPIPE = getattr(_socket, "MSG_NOSIGNAL", 0)  # a test may have restored that signal's default action
_CLOSE_ON_EXEC = getattr(_socket, "MSG_CMSG_CLOEXEC", 0)


class _Socket(_socket.socket):
    def __del__(self) -> None:
        """It stays open to the very end, without a ResourceWarning."""
        self.detach()


class Connection:
    def __init__(self, descriptor: int, blocking: bool) -> None:
        self._socket = _Socket(fileno=descriptor)
        self._socket.setblocking(blocking)
        self._files: list[int] = []
        if sys.platform == "darwin":  # whose 8 kB would make a test wait for the supervisor
            try:  # noqa: SIM105 (contextlib is slow to import)
                self._socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, _CHUNK)
            except OSError:  # the peer has closed already
                pass

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, data: bytes | bytearray | memoryview) -> int:
        """The number of bytes taken, which is 0 if it would block. Raises OSError if the peer is gone."""
        try:
            return self._socket.send(data, _NO_SIGPIPE)
        except BlockingIOError:
            return 0

    def receive(self, wait: bool = False) -> bytes | None:
        """None if nothing has come yet, and b"" once the peer has closed. Raises OSError if this end is closed."""
        try:
            flags = _CLOSE_ON_EXEC | (0 if wait else _socket.MSG_DONTWAIT)
            data, extras, _, _ = self._socket.recvmsg(_CHUNK, _ROOM_FOR_FILES, flags)
        except BlockingIOError:
            return None
        except ConnectionError:
            return b""
        for _, _, files in extras:
            for file in array.array("i", files):
                os.set_inheritable(file, False)
                self._files.append(file)
        return data

    def send_with_file(self, data: bytes, descriptor: int) -> None:
        """Send a short message whole, and with it a copy of the descriptor. Raises OSError if the peer is gone."""
        rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, array.array("i", [descriptor]))]
        timeout = self._socket.gettimeout()
        self._socket.settimeout(None if timeout is None else 5)
        try:
            sent = self._socket.sendmsg([data], rights, _NO_SIGPIPE)
            if sent < len(data):
                self._socket.sendall(data[sent:], _NO_SIGPIPE)
        finally:
            self._socket.settimeout(timeout)

    def take_file(self, pid: int, handle: int) -> int | None:
        """The oldest descriptor that has come with a message. Only Windows needs the sender's pid and handle."""
        return self._files.pop(0) if self._files else None

    def close(self) -> None:
        self._socket.close()
        while self._files:
            Real.close(self._files.pop())


def connect_to(path: str) -> Connection:
    client = _Socket(fileno=out_of_the_way(_Socket(_socket.AF_UNIX).detach()))
    try:
        client.setblocking(True)  # whatever socket.setdefaulttimeout says
        client.connect(path)
    except OSError:
        client.close()
        raise
    return Connection(client.detach(), blocking=True)


def listen_at(path: str) -> _socket.socket:
    listener = _socket.socket(_socket.AF_UNIX)
    listener.bind(path)
    listener.listen(_socket.SOMAXCONN)
    listener.setblocking(False)
    return listener


def accept_from(listener: _socket.socket) -> int | None:
    try:
        descriptor: int = listener._accept()[0]  # type: ignore[attr-defined]
    except (BlockingIOError, ConnectionError):
        return None
    return descriptor


def pair() -> tuple[Connection, int]:
    """An end that never blocks, and the descriptor of the other."""
    ours, theirs = _socket.socketpair()
    return Connection(ours.detach(), blocking=False), theirs.detach()


def file_handle(descriptor: int) -> int:
    """What the receiver passes to `take_file`."""
    return descriptor
