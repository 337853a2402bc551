"""A service's log, which the server itself appends to."""

import os
import re

from proctor.testing._text import last_lines

_TAIL_BYTES = 1 << 18
_OVERLAP = 1 << 16  # how far back a search starts from where the last one ended, for a match that spans the two


class Log:
    def __init__(self, path: str) -> None:
        self.path = path
        self._start = 0
        self._searched: dict[re.Pattern[str], int] = {}
        self._found: set[re.Pattern[str]] = set()

    def begin(self, remark: str | None) -> None:
        """A server is about to start: what earlier ones wrote is no longer searched."""
        with open(self.path, "a", encoding="utf-8") as file:
            if remark:
                file.write(f"[proctor] {remark}\n")
        self._start, self._searched, self._found = os.path.getsize(self.path), {}, set()

    def search(self, pattern: re.Pattern[str]) -> bool:
        """Whether the current server has written a match."""
        searched, found = self._searched, self._found
        if pattern not in found:
            with open(self.path, "rb") as file:
                if os.fstat(file.fileno()).st_size < (reached := searched.get(pattern, self._start)):
                    self._start = reached = 0  # a shell's `> /dev/stderr` truncates the log
                if file.seek(max(self._start, reached - _OVERLAP)) > self._start:
                    file.readline(_OVERLAP // 2)  # so that ^ does not match in the middle of a line
                text = file.read().decode("utf-8", "replace").replace("\r\n", "\n")
                searched[pattern] = file.tell()
            if pattern.search(text):
                found.add(pattern)
        return pattern in found

    def tail(self, lines: int) -> str:
        try:
            with open(self.path, "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
                return last_lines(file.read(_TAIL_BYTES).decode("utf-8", "replace"), lines)
        except OSError:
            return ""
