"""Stores each download with a mark that it was read, so that a sweep that is stopped resumes where it was."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO

from proctor._history import database, results
from proctor._history.add import read_into
from proctor._history.readers.files import UNREADABLE, in_stream, reason_of
from proctor._history.readers.log import INCOMPLETE
from proctor._history.results import FAILED, RETRIED, SKIPPED, NoResults, RunInfo
from proctor._history.runs import Context, insert_run, next_run
from proctor._history.writer import load_outcomes, save_outcomes
from proctor._model.summary import Incident


@dataclass
class SweepResult:
    runs: int = 0
    known: int = 0  # runs that an earlier sweep finished
    unfinished: int = 0
    artifacts: int = 0
    logs: int = 0
    expired_logs: int = 0
    expired_artifacts: int = 0
    large_artifacts: int = 0
    quiet_logs: int = 0  # of pytest, but not naming every result
    problems: list[str] = field(default_factory=list)
    bursts: list[tuple[str, Incident]] = field(default_factory=list)


@dataclass
class Upload:
    """A stored artifact. Each of its results may appear once more in a job's log, and must not count twice."""

    run: int
    unmatched: bytearray  # its outcomes that no log has repeated yet


@dataclass
class Download:
    """An artifact or a job's log. It is one run of the history, whatever number of files it holds."""

    path: str  # in the API, below actions/
    source: str
    time: float | None
    context: Context
    own_uploads: Sequence[Upload] = ()  # of a log: the artifacts that its job made
    other_uploads: Sequence[Upload] = ()  # and those that it may have made, or have handed its results to


class Store:
    def __init__(self, db: sqlite3.Connection, repository: str, result: SweepResult) -> None:
        self._db = db
        self._prefix = f"{repository.lower()}/"
        self._result = result

    def has(self, path: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM swept WHERE address = ?", [self._prefix + path]).fetchone())

    def mark(self, path: str, gave_results: bool = False) -> None:
        self._db.execute("INSERT OR IGNORE INTO swept VALUES (?, ?)", [self._prefix + path, gave_results])

    def upload(self, path: str) -> Upload | None:
        row = self._db.execute("SELECT number FROM runs WHERE fingerprint = ?", [self._prefix + path]).fetchone()
        return Upload(row[0], load_outcomes(self._db, row[0])) if row else None

    def add(self, download: Download, file: IO[bytes]) -> bool:
        """Returns whether it gave results."""
        with database.transaction(self._db):
            if self.has(download.path):  # another sweep was quicker
                return False
            with database.savepoint(self._db) as undo:
                files = self._read(run := next_run(self._db), download.source, file)
                outcomes = bytearray(results.merge_setups((results.setup_of(i.conditions), o) for i, o in files))
                if files:
                    self._remove_repeats(outcomes, download)
                if gave_results := any(outcomes):
                    self._save(run, download, [info for info, each in files if each], outcomes)
                else:
                    undo()
            self.mark(download.path, gave_results)
        if not download.own_uploads and files and all(INCOMPLETE in info.warnings for info, _ in files):
            self._result.quiet_logs += 1
        return gave_results

    def _read(self, run: int, source: str, file: IO[bytes]) -> list[tuple[RunInfo, bytes]]:
        files = []
        for document in in_stream(source, file, named=False):
            try:
                files.append(read_into(self._db, run, document))
            except NoResults:
                continue  # most artifacts and many jobs have nothing to do with tests
            except UNREADABLE as error:
                self._result.problems.append(f"{document.name}: {reason_of(error)}")
        return files

    def _remove_repeats(self, outcomes: bytearray, log: Download) -> None:
        """Take out of a log's outcomes those that an artifact has given already."""
        for upload in (*log.own_uploads, *log.other_uploads):
            own, stored = any(upload is each for each in log.own_uploads), load_outcomes(self._db, upload.run)
            for number, (logged, uploaded) in enumerate(zip(outcomes, upload.unmatched, strict=False)):
                if logged and uploaded and (own or not (logged ^ uploaded) & (FAILED | SKIPPED)):
                    upload.unmatched[number] = 0
                    # Keep the artifact's result, unless only the log shows a bad attempt, as after a rerun.
                    (stored if logged & ~uploaded & (FAILED | RETRIED) else outcomes)[number] = 0
            save_outcomes(self._db, upload.run, stored)
            if own:  # the job ran tests itself, so its artifact holds no other job's results
                upload.unmatched.clear()

    def _save(self, run: int, download: Download, files: list[RunInfo], outcomes: bytearray) -> None:
        info = RunInfo(files[0].kind, download.time or files[0].time, incomplete=all(f.incomplete for f in files))
        info.conditions = results.common_conditions(each.conditions for each in files)
        save_outcomes(self._db, run, outcomes)
        insert_run(self._db, run, self._prefix + download.path, "github", download.source, download.context, info)
        bursts = {burst.detail: burst for each in files for burst, _ in each.bursts}  # several files may tell of one
        self._result.bursts += [(download.source, burst) for burst in bursts.values()]
