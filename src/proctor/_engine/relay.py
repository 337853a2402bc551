"""The stream of records that a lead replays. It spills to a file, so that a long run does not grow the supervisor."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from proctor._agent import wire

_IN_MEMORY = 4 << 20
_CHUNK = 1 << 17


class Relay:
    def __init__(self, directory: Path | None) -> None:
        self.position = 0  # how far the lead has got
        self.flowing = False  # whether more is to come for the present lead
        self.changed: Callable[[bool], None] = lambda urgent: None
        self._directory = directory
        self._memory = bytearray()
        self._file: IO[bytes] | None = None
        self._spilled = 0
        self._threshold = _IN_MEMORY

    @property
    def size(self) -> int:
        return self._spilled + len(self._memory)

    def add(self, *record: object, urgent: bool = False) -> None:
        self._memory += wire.pack(record)
        if len(self._memory) > self._threshold:
            self._spill()
        self.changed(urgent)

    def end(self) -> None:
        self.flowing = False
        self.changed(True)

    def read(self) -> bytes:
        if self._file and self.position < self._spilled:
            chunk = os.pread(self._file.fileno(), min(_CHUNK, self._spilled - self.position), self.position)
        else:
            start = self.position - self._spilled
            chunk = bytes(self._memory[start : start + _CHUNK])
        self.position += len(chunk)
        return chunk

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _spill(self) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._directory, buffering=0)  # noqa: SIM115
            written = os.pwrite(self._file.fileno(), self._memory, self._spilled)
        except OSError:  # the disk is full, so memory must do
            self._threshold *= 2
        else:
            self._spilled += written
            del self._memory[:written]
