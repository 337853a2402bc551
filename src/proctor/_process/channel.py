"""The supervisor's end of a line to an agent or a keeper."""

import array
import asyncio
import os
import socket
from collections.abc import Callable
from typing import Any

from proctor._agent import wire

_CHUNK = 1 << 17
_ROOM_FOR_FILES = socket.CMSG_SPACE(8 * 4)
_NAP = 0.008  # seconds; short enough that an agent's socket buffer does not fill


class Channel:
    """Never blocks. `receive` gets each batch of messages, and returns true if no reply can be due soon.

    The channel then naps: a write that wakes no reader costs the test's process a fraction of one that does.
    """

    def __init__(
        self,
        connection: socket.socket,
        receive: Callable[[list[Any]], bool | None],
        closed: Callable[[], None] = lambda: None,
    ) -> None:
        connection.setblocking(False)
        self.files: list[int] = []  # descriptors that came with messages, oldest first
        self.open = True
        self._socket = connection
        self._receive, self._closed = receive, closed
        self._loop = asyncio.get_running_loop()
        self._unpacker = wire.Unpacker()
        self._unsent = bytearray()
        self._listen()

    def send(self, *message: object) -> None:
        if self.open:
            waiting = bool(self._unsent)
            self._unsent += wire.pack(message)
            if not waiting and not self._write():
                self._loop.add_writer(self._socket, self._write_later)

    @property
    def all_sent(self) -> bool:
        return not self._unsent

    def drain(self) -> None:
        """Handle all that the peer has written so far. A peer that never pauses cannot keep this going."""
        for _ in range(16):
            if self._read() is None:
                return

    def close(self) -> None:
        if self.open:
            self.open = False
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket.close()
            while self.files:
                os.close(self.files.pop())
            self._closed()

    def _listen(self) -> None:
        if self.open:
            self._loop.add_reader(self._socket.fileno(), self._on_readable)

    def _on_readable(self) -> None:
        if self._read() and self.open:
            self._loop.remove_reader(self._socket.fileno())
            self._loop.call_later(_NAP, self._listen)

    def _read(self) -> bool | None:
        """Whether to nap; None if there was nothing to read."""
        if not self.open:
            return None
        try:
            data, extras, _, _ = self._socket.recvmsg(_CHUNK, _ROOM_FOR_FILES, socket.MSG_CMSG_CLOEXEC)
            for _, _, files in extras:
                self.files += array.array("i", files)
            messages = self._unpacker.feed(data)
        except BlockingIOError:
            return None
        except (OSError, EOFError, ValueError, TypeError):  # reset, or a test wrote to the descriptor
            data = b""
        if not data:
            self.close()
            return None
        return bool(messages and self._receive(messages)) and len(data) < _CHUNK

    def _write(self) -> bool:
        try:
            del self._unsent[: self._socket.send(self._unsent, socket.MSG_NOSIGNAL)]
        except BlockingIOError:
            pass
        except OSError:  # the peer is gone; what it wrote can still be read
            self._unsent.clear()
        return not self._unsent

    def _write_later(self) -> None:
        if self._write():
            self._loop.remove_writer(self._socket)
