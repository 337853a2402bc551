"""What a process has written: into the files that its agent shares, its log, and the logs of its services."""

import contextlib
import os
import re

from proctor._model.text import shorten
from proctor._os import files, stacks

LONGEST_TAIL = 16_000  # bytes of each stream

_LONGEST_DUMP = 8 << 20  # faulthandler writes at most 100 threads of 100 frames
_MOST_THREADS = 12
_FRAME = re.compile(r'\s*File "(.*)", line (\S+) in (.*)')


class Output:
    def __init__(self, log: str) -> None:
        self.service_logs: dict[str, str] = {}  # each path with its service's name
        self._log = log
        self._log_start = _size(log)
        self._files: dict[str, int] = {}
        self._dump_start = 0

    def add_file(self, name: str, descriptor: int) -> None:
        if name in self._files:
            os.close(self._files[name])
        self._files[name] = descriptor

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])

    def log_tail(self) -> str:
        return _tail_of(self._log, self._log_start)

    def tails(self, reported: dict[str, str]) -> dict[str, str]:
        """`reported` is the output of the running test's earlier phases, which the capture files no longer hold."""
        found = dict(reported)
        for name in ("stdout", "stderr"):
            captured = _tail(self._files[name], 0, LONGEST_TAIL) if name in self._files else ""
            found[name] = shorten(found.get(name, ""), LONGEST_TAIL) + captured
        return found | {f"the log of the service {name}": _tail_of(log, 0) for log, name in self.service_logs.items()}

    def forget_stack(self) -> bool:
        """Pass over the dumps so far. Returns whether the process is able to write another."""
        if "stacks" in self._files:
            self._dump_start = os.fstat(self._files["stacks"]).st_size
        return "stacks" in self._files

    def dump(self) -> str:
        return _tail(self._files["stacks"], self._dump_start, _LONGEST_DUMP) if "stacks" in self._files else ""

    def stack(self) -> str:
        """faulthandler's latest dump in the form of the other stacks, with the thread that crashed first."""
        threads: list[list[str]] = []
        for block in re.split(r"\n(?=(?:Current thread|Thread) 0x|Stack \()", "\n" + self.dump())[1:]:
            heading, *rest = block.splitlines()
            if frames := [f"{match[3]} ({match[1]}:{match[2]})" for line in rest if (match := _FRAME.match(line))]:
                is_other = heading.startswith("Thread")
                title = "another thread:" if is_other else "this thread:"
                lines = [title, *(f"  {each}" for each in stacks.without_machinery(frames))]
                threads.insert(1 if is_other and threads and threads[0][0] != title else 0, lines)
        more = [f"and {len(threads) - _MOST_THREADS} more threads"] * (len(threads) > _MOST_THREADS)
        return "\n".join([*(line for thread in threads[:_MOST_THREADS] for line in thread), *more])


def _size(path: str) -> int:
    try:
        return os.path.getsize(path) if path else 0
    except OSError:
        return 0


def _tail(descriptor: int, start: int, most: int) -> str:
    """The end of a file, however large it is. A live process shares its position, so that is left as it was."""
    try:
        begin = max(start, os.fstat(descriptor).st_size - most)
        text = files.read_at(descriptor, begin, most).decode(errors="replace")
    except OSError:
        return ""
    return f"[... {begin - start:,} bytes left out ...]\n{text}" if begin > start else text


def _tail_of(path: str, start: int) -> str:
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return _tail(file.fileno(), start, LONGEST_TAIL)
    return ""
