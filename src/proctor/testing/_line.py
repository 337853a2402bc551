"""Messages between a test's process and a service's keeper: one JSON list a line, over a pair of pipes."""

import os
import select
from collections import deque
from contextlib import suppress
from json import dumps, loads
from typing import Any

CLOSED = "closed"


class Line:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming, self._outgoing = incoming, outgoing
        self._partial = b""
        self._messages: deque[list[Any]] = deque()

    def send(self, *message: object) -> None:
        """A peer that has gone is noticed by `receive`."""
        data = memoryview(dumps(message).encode() + b"\n")
        with suppress(BrokenPipeError):
            while data:
                data = data[os.write(self._outgoing, data) :]

    def receive(self, seconds: float) -> list[Any] | None:
        """The next message; [CLOSED] once the peer has gone; None if nothing comes in time."""
        poller = select.poll()
        poller.register(self.incoming, select.POLLIN)
        while not self._messages:
            if not poller.poll(int(seconds * 1000)):
                return None
            if not (chunk := os.read(self.incoming, 1 << 16)):
                return [CLOSED]
            *lines, self._partial = (self._partial + chunk).split(b"\n")
            self._messages.extend(map(loads, lines))
        return self._messages.popleft()

    def close(self) -> None:
        os.close(self.incoming)
        os.close(self._outgoing)
