"""The stream of `replay` records for a lead, and when to answer a lead that asks for more."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from proctor._os import files
from proctor._protocol import codec, commands

_IN_MEMORY = 4 << 20  # bytes
_CHUNK = 1 << 17
_GATHER = 0.03  # seconds for which records are gathered before the lead is woken
_REFRESH = 0.15  # seconds between redrawings of what the workers are running


class _Stream:
    """It spills to a file, so that a long run does not grow the supervisor."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self._memory = bytearray()
        self._file: IO[bytes] | None = None
        self._spilled = 0
        self._threshold = _IN_MEMORY

    def __len__(self) -> int:
        return self._spilled + len(self._memory)

    def append(self, data: bytes) -> None:
        self._memory += data
        if len(self._memory) > self._threshold:
            self._spill()

    def read(self, position: int) -> bytes:
        if self._file and position < self._spilled:
            return files.read_at(self._file.fileno(), position, min(_CHUNK, self._spilled - position))
        start = position - self._spilled
        return bytes(self._memory[start : start + _CHUNK])

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _spill(self) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._directory, buffering=0)  # noqa: SIM115
            written = self._file.write(self._memory)
        except OSError:  # the disk is full, so memory must do
            self._threshold *= 2
        else:
            self._spilled += written
            del self._memory[:written]


class ReplayFeed:
    """The lead of workers follows the stream as it grows. A serial lead reads it once, to catch up."""

    def __init__(self, directory: Path | None) -> None:
        self.is_live = False  # more is to come for the present lead
        self.is_drained = False  # the present lead has been given all of it
        self._stream = _Stream(directory)
        self._position = 0
        self._is_asked = self._is_urgent = self._shows_workers = False
        self._answered_at = 0.0

    def add(self, record: tuple[Any, ...], urgent: bool = False) -> None:
        """`urgent` is for a record to which a worker awaits the lead's answer."""
        self._stream.append(codec.encode(record))
        self._is_urgent = self._is_urgent or urgent

    def rewind(self) -> None:
        """For a new lead."""
        self._position, self._is_asked, self.is_drained = 0, False, False

    def ask(self, shows_workers: bool) -> None:
        self._is_asked, self._shows_workers = True, shows_workers

    def forget_request(self) -> None:
        self._is_asked = False

    @property
    def due(self) -> float:
        """When, on the clock, the lead is to be answered."""
        if not self._is_asked:
            return math.inf
        waiting = len(self._stream) - self._position
        if self._is_urgent or not self.is_live or waiting >= _CHUNK:
            return 0.0
        return self._answered_at + (_GATHER if waiting else _REFRESH if self._shows_workers else math.inf)

    def answer(self, clock: float, describe_workers: Callable[[], list[str]]) -> commands.Replay:
        data = self._stream.read(self._position)
        self._position += len(data)
        is_at_end = self._position == len(self._stream)
        self._is_asked, self._is_urgent, self._answered_at = False, self._is_urgent and not is_at_end, clock
        self.is_drained = is_at_end and not self.is_live
        return commands.Replay(data, describe_workers() if self._shows_workers else [], self.is_drained)

    def close(self) -> None:
        self._stream.close()
