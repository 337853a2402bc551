"""A run's directory, and the journal in it."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from proctor._model import events
from proctor._os.files import try_lock
from proctor._store import runs as store
from proctor._store.files import write_whole

KEPT_RUNS = 20
_encode = msgspec.json.Encoder().encode


def new_run_id() -> str:
    """Ids sort by time."""
    now = time.time()
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{int(now % 1 * 1000):03}-{os.urandom(2).hex()}"


class Journal:
    """A run goes on even where nothing can be written; `error` then says why."""

    def __init__(self, start: events.RunStarted, keep: bool) -> None:
        self.directory: Path | None = None
        self.error = ""
        self._file: int | None = None
        self._unwritten = bytearray()
        self._keep = keep
        first = _encode(start) + b"\n"
        if keep:
            try:
                self._open(store.state_directory(create=True) / "runs" / start.id, first)
                _prune(store.recorded_runs())
                return
            except OSError as error:
                self.error = f"{store.state_directory()} cannot be written ({error.strerror})"
        try:
            prefix = store.fallback_prefix() if keep else "proctor-"
            self._open(Path(tempfile.mkdtemp(prefix=f"{prefix}{start.id}.")), first)
            _prune(store.fallback_runs() if keep else [])
            self.error = self.error and f"{self.error}; this run is recorded in {self.directory}"
        except OSError as error:
            self.error = f"this run is not recorded: no directory can be written ({error.strerror})"

    def _open(self, directory: Path, first: bytes) -> None:
        file = None
        try:
            directory.mkdir(store.PRIVATE, parents=True, exist_ok=True)
            file = _open_locked(directory / store.JOURNAL_FILE)
            os.write(file, first)
        except OSError:
            if file is not None:
                os.close(file)
            shutil.rmtree(directory, ignore_errors=True)
            raise
        self.directory, self._file = directory, file

    def append(self, event: events.Event) -> None:
        if self._keep and self._file is not None:
            self._unwritten += _encode(event)
            self._unwritten += b"\n"

    def flush(self) -> None:
        try:
            while self._unwritten and self._file is not None:
                del self._unwritten[: os.write(self._file, self._unwritten)]
        except OSError as error:  # later events would be misread without the missing ones
            self.error = f"the journal stops short ({error.strerror})"
            self._unwritten.clear()
            self.close()

    @contextlib.contextmanager
    def rewriting(self, start: events.RunStarted) -> Iterator[None]:
        """What is appended within replaces all that the journal holds."""
        self._unwritten.clear()
        self.append(start)
        yield
        content = bytes(self._unwritten)
        self._unwritten.clear()
        if self.directory and self._keep:
            self.close()
            path = self.directory / store.JOURNAL_FILE
            try:
                write_whole(path, content)
                self._file = _open_locked(path)
            except OSError as error:  # the old one holds a secret, so it must go even without a replacement
                self.error = f"the journal is lost ({error.strerror})"
                with contextlib.suppress(OSError):
                    path.unlink()

    def close(self) -> None:
        self.flush()
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def discard(self) -> None:
        """Close, and remove the directory unless it is to be kept."""
        self.close()
        if self.directory and not self._keep:
            shutil.rmtree(self.directory, ignore_errors=True)


def _open_locked(path: Path) -> int:
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0), 0o600)
    with contextlib.suppress(OSError):  # not every file system has locks
        try_lock(file, shared=False)  # so that no other run prunes this one
    return file


def _prune(runs: list[Path]) -> None:
    for directory in runs[:-KEPT_RUNS]:
        with contextlib.suppress(OSError), (directory / store.JOURNAL_FILE).open("rb") as journal:
            if try_lock(journal.fileno(), shared=True):
                journal.close()  # Windows removes no open file
                shutil.rmtree(directory)
