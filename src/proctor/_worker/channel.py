"""The supervisor's end of its connection to an agent. Nothing here blocks."""

from typing import Any

from proctor._os.sockets import Connection
from proctor._protocol import codec

_MOST_READS = 16  # at a time, so that an agent which never pauses cannot hold up the clocks


class Channel:
    def __init__(self, connection: Connection) -> None:
        self.is_open = True
        self.connection = connection
        self._decoder = codec.Decoder()
        self._unsent = bytearray()

    @property
    def all_sent(self) -> bool:
        return not self._unsent

    def send(self, command: tuple[Any, ...]) -> None:
        self._unsent += codec.encode(command)
        self.flush()

    def flush(self) -> None:
        try:
            del self._unsent[: self.connection.send(bytes(self._unsent[: 1 << 18]))]
        except OSError:  # the agent is gone, but what it wrote can still be read
            self._unsent.clear()

    def read(self) -> list[Any]:
        """The messages that have arrived. The descriptor stays open until `close`, since files may be waiting on it."""
        messages: list[Any] = []
        for _ in range(_MOST_READS):
            try:
                if (data := self.connection.receive()) is None:
                    break
                messages += self._decoder.feed(data)
            except (OSError, ValueError):  # it was reset, or a test wrote to the descriptor
                data = b""
            if not data:
                self.is_open = False
                break
        return messages

    def close(self) -> None:
        self.is_open = False
        self.connection.close()
