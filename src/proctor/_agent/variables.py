"""Tells the supervisor of variables that were set in this process, so that it can mask those that hold secrets."""

from __future__ import annotations

import os
from typing import Any

from .._protocol import messages
from .link import Link

CURRENT_TEST = "PYTEST_CURRENT_TEST"


class Variables:
    """It compares the dictionary behind `os.environ` with a copy, which takes about a microsecond."""

    def __init__(self) -> None:
        environ: Any = os.environ
        self._environ = environ
        self._seen = dict(self._environ._data)
        self._ignored = self._environ.encodekey(CURRENT_TEST)  # it changes with each phase

    def queue_changes(self, link: Link) -> None:
        current, seen = self._environ._data, self._seen
        if self._ignored in current:
            seen[self._ignored] = current.get(self._ignored)
        else:
            seen.pop(self._ignored, None)
        if current == seen:
            return
        self._seen = dict(current)
        key, value = self._environ.decodekey, self._environ.decodevalue
        if changed := {key(name): value(text) for name, text in self._seen.items() if seen.get(name) != text}:
            link.queue(messages.Variables(changed))
