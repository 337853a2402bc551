"""Files as a place of state."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import Any

from . import files
from .base import Context
from .places import ABSENT, Accessors, Change, Place, Reading, Setting

_MOST_REMEMBERED = 50 << 20  # bytes


class Files(Place):
    """The files under a folder. Their names are relative to it, after `prefix`."""

    __slots__ = ("_contents", "_context", "_options")

    def __init__(self, prefix: str, folder: str, options: dict[str, Any], context: Context) -> None:
        self._options, self._context = options, context
        super().__init__(prefix, folder, "file", 0)

    def remember(self) -> None:
        """The supervisor has no copy of what this run has written so far, such as a fixture's database."""
        super().remember()
        self._contents: dict[str, bytes] = {}
        room = _MOST_REMEMBERED
        for path, stamp in sorted(zip(*self.remembered, strict=True), key=lambda item: item[1].size):
            is_own = self.name or path in self._context.noted["wrote"]
            if is_own and stat.S_ISREG(stamp.mode) and (room := room - stamp.size) >= 0:
                with contextlib.suppress(OSError), open(os.path.join(self.target, path), "rb") as file:
                    self._contents[path] = file.read()

    def read(self) -> Reading:
        found = files.scan(self.target)
        return list(found), list(found.values())

    def changes(self, old: Reading, new: Reading) -> Iterator[Change]:
        before, after = dict(zip(*old, strict=True)), dict(zip(*new, strict=True))
        found = files.differences(before, after)
        for path, change in found.items():
            if self._is_the_tests(path, change):
                top = path  # a new folder and all that it holds are one change
                while change == "created" and found.get(os.path.dirname(top)) == "created":
                    top = os.path.dirname(top)
                yield Change(self.name + top, self, path, before.get(path, ABSENT), after.get(path, ABSENT))

    def _is_the_tests(self, path: str, change: files.Change) -> bool:
        if self.name:  # a directory that this run has to itself
            return not path.startswith("pytest-of-")
        return path in self._options["unseen_writes"] or files.author(path, change, self._context.noted) == "tests"

    def restore(self, key: Any, value: Any) -> None:
        if key in self._contents:  # written in place, since a fixture may have the file open
            os.makedirs(os.path.dirname(path := os.path.join(self.target, key)), exist_ok=True)
            with open(path, "wb") as file:
                file.write(self._contents[key])
        elif value is ABSENT or stat.S_ISDIR(value.mode) or not self.name:
            files.put_back(self.target, key, None if value is ABSENT else value, self._options["backup"])

    def single(self, name: str) -> Place:
        """One file's place, which is quick to read."""
        path, lstat = os.path.join(self.target, name.removeprefix(self.name)), os.lstat

        def stamp() -> object:
            with contextlib.suppress(OSError):
                info = lstat(path)
                return "folder" if stat.S_ISDIR(info.st_mode) else (info.st_size, info.st_mtime_ns)
            return None

        return Setting(name, Accessors(stamp, lambda _: None), "file", 0)


def describe_file(stamp: Any) -> str:
    if stamp is ABSENT:
        return "(absent)"
    return "a folder" if stat.S_ISDIR(stamp.mode) else f"a file of {stamp.size:,} bytes"
