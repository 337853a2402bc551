"""Tells the user's saves from the files that the tests write.

No system says cheaply which process changed a file, so this goes by when it changed, and by what it is:

- Between runs, every change is a save.
- During a run, a new text in a Python file that the tests need is a save.
- Any other change during a run is the tests' own, unless that file has stayed as it was through a whole earlier run.
"""

import contextlib
import os
import queue
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from proctor._watch.files import FileEvents, project_files

_QUIET = 0.015  # seconds without an event that end one save, which an editor makes in several steps
_LONGEST_SAVE = 0.5  # seconds; a file that is written without pause must not hold up the others
_LATE_OUTPUT = 1.0  # seconds after a run in which its output files, such as a log of proctor's own, may still change
_MOST_IN_A_ROW = 4  # runs that one file may cancel; beyond that, it must be the tests that generate it


class _State(NamedTuple):
    modified: float
    size: int
    checksum: int  # of a Python file's text


def _state(path: Path) -> _State | None:
    try:
        found = path.stat()
        is_source = path.suffix == ".py" and path.is_file()
        return _State(found.st_mtime, found.st_size, zlib.crc32(path.read_bytes()) if is_source else 0)
    except OSError:
        return None


class Saves:
    """`is_needed` and `on_save` are called from a thread of its own, and only during a run."""

    def __init__(self, root: Path, is_needed: Callable[[Path], bool], on_save: Callable[[], None]) -> None:
        self._is_needed, self._on_save = is_needed, on_save
        self._events = FileEvents(root)
        self._files = {path: state for path in project_files(root) if (state := _state(path))}
        self._changed = threading.Condition()
        self._saved: set[Path] = set()
        self._outputs: set[Path] = set()
        self._inputs: set[Path] = set()  # left alone by a whole run
        self._in_a_row: Counter[Path] = Counter()
        self._during_run: set[Path] = set()
        self._run_ended = 0.0
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self) -> None:
        self._events.close()

    def python_files(self) -> set[Path]:
        with self._changed:
            return {path for path in self._files if path.suffix == ".py"}

    def take(self, timeout: float) -> set[Path]:
        """The files that were saved since the last call. If there is none, it waits that long for one."""
        with self._changed:
            self._changed.wait_for(lambda: self._saved, timeout)
            saved, self._saved = self._saved, set()
        return saved

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with self._changed:
            self._in_a_row = Counter({path: self._in_a_row[path] + 1 for path in self._during_run})
            self._during_run, self._run_ended = set(), float("inf")
        try:
            yield
        finally:
            self._run_ended = time.time()

    def whole_run_ended(self) -> None:
        with self._changed:
            self._inputs = self._files.keys() - self._outputs

    def _follow(self) -> None:
        while True:
            paths, began = {self._events.paths.get()}, time.monotonic()
            with contextlib.suppress(queue.Empty):
                while time.monotonic() - began < _LONGEST_SAVE:
                    paths.add(self._events.paths.get(timeout=_QUIET))
            with self._changed:
                self._saved.update(path for path in self._files_among(paths) if self._is_save(path))
                self._changed.notify_all()

    def _files_among(self, paths: set[Path]) -> set[Path]:
        """A folder that comes or goes stands for all the files in it."""
        files = {path for path in paths if not os.path.isdir(path)}
        if unknown := paths - self._files.keys():
            files.update(file for path in unknown for file in project_files(path))
        if gone := {path for path in unknown if not os.path.lexists(path)}:
            files.update(file for file in self._files if not gone.isdisjoint(file.parents))
        return files

    def _is_save(self, path: Path) -> bool:
        before, now = self._files.pop(path, None), _state(path)
        if now:
            self._files[path] = now
        if now == before:
            return False
        when = now.modified if now and now.modified > self._run_ended - _LATE_OUTPUT else time.time()
        if when > self._run_ended + (_LATE_OUTPUT if path in self._outputs or not now else 0):
            self._in_a_row.pop(path, None)
            return True
        if path.suffix == ".py" and before and now and before.checksum == now.checksum:
            return False
        self._during_run.add(path)
        if path.suffix == ".py" and self._is_needed(path) and self._in_a_row[path] < _MOST_IN_A_ROW:
            self._on_save()
            return True
        if path in self._inputs and path not in self._outputs and not self._in_a_row[path]:
            return True
        self._outputs.add(path)
        return False
