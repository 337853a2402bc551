"""Finds the supervisor's number for one of the runner's test objects."""

from __future__ import annotations

from collections import deque

from .._protocol import messages
from .link import Link


class Numbering:
    """Objects are known by identity, so the caller keeps each alive, or calls `forget`."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._numbers: dict[int, int] = {}  # of an object's next run, or else its last
        self._pending: set[int] = set()  # the objects that have yet to run under that number
        self._repeats: dict[int, deque[int]] = {}  # the numbers of further runs
        self._last_added = 0

    def assign(self, test: object, number: int) -> None:
        key = id(test)
        if key in self._pending:
            self._repeats.setdefault(key, deque()).append(number)
        else:
            self._numbers[key] = number
            self._pending.add(key)

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def find(self, test: object) -> int | None:
        return self._numbers.get(id(test))

    def take(self, test: object) -> int | None:
        """The number under which it is about to run. One that a plugin runs once more keeps its last number."""
        key = id(test)
        if key in self._pending:
            self._pending.remove(key)
        elif repeats := self._repeats.get(key):
            self._numbers[key] = repeats.popleft()
        return self._numbers.get(key)

    def forget(self, test: object) -> None:
        """Unless it is to run again."""
        if not self._repeats.get(id(test)):
            self._numbers.pop(id(test), None)

    def add(self, test: object, name: str, module: str) -> int:
        """Number a test that this process was not given, and tell the supervisor of it."""
        number = self._numbers[id(test)] = self._last_added = self._last_added - 1
        self._link.send(messages.Added(number, name, module))
        return number
