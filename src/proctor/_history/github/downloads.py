"""Stores what was downloaded, together with a mark that it was: so a sweep that is stopped resumes where it was."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO

from proctor._history import database
from proctor._history.documents import UNREADABLE, Unreadable, in_stream, reason_of
from proctor._history.intake import read_into
from proctor._history.results import Facts, Foreign
from proctor._history.runs import Context, insert_run, next_run
from proctor._model.summary import Incident


@dataclass
class Harvest:
    runs: int = 0
    known: int = 0  # runs that an earlier sweep finished
    unfinished: int = 0
    artifacts: int = 0
    logs: int = 0
    expired_logs: int = 0
    expired_artifacts: int = 0
    large_artifacts: int = 0
    quiet_logs: int = 0  # of pytest, but naming no test that passed
    problems: list[str] = field(default_factory=list)
    bursts: list[tuple[str, Incident]] = field(default_factory=list)


@dataclass
class Download:
    """An artifact or a job's log. It is one run of the history, whatever number of files it holds."""

    path: str  # in the API, below actions/
    source: str
    time: float | None
    context: Context
    replaces: list[str] = field(default_factory=list)  # the logs that need no reading if this gives results


class Shelf:
    def __init__(self, db: sqlite3.Connection, repository: str, harvest: Harvest) -> None:
        self._db = db
        self._prefix = f"{repository.lower()}/"
        self._harvest = harvest

    def gave_results(self, path: str) -> bool | None:
        """None for what has not been swept."""
        row = self._db.execute("SELECT gave_results FROM swept WHERE address = ?", [self._prefix + path]).fetchone()
        return None if row is None else bool(row[0])

    def mark(self, paths: Iterable[str], gave_results: bool = False) -> None:
        rows = [(self._prefix + path, gave_results) for path in paths]
        self._db.executemany("INSERT OR IGNORE INTO swept VALUES (?, ?)", rows)

    def store(self, download: Download, file: IO[bytes]) -> bool:
        """Returns whether it gave results."""
        with database.transaction(self._db):
            if self.gave_results(download.path) is not None:  # another sweep was quicker
                return False
            run = next_run(self._db)
            if found := self._read(run, download.source, file):
                facts = _joined(found, download.time)
                fingerprint = self._prefix + download.path
                insert_run(self._db, run, fingerprint, "github", download.source, download.context, facts)
                self.mark(download.replaces)
            self.mark([download.path], gave_results=bool(found))
        return bool(found)

    def _read(self, run: int, source: str, file: IO[bytes]) -> list[Facts]:
        found = []
        bursts: dict[str, Incident] = {}  # a summary, a JUnit file and a log may all tell of one
        for document in in_stream(source, file, named=False):
            if isinstance(document, Unreadable):
                self._harvest.problems.append(f"{document.name}: {document.reason}")
                continue
            try:
                facts, tests = read_into(self._db, run, document)
            except Foreign:
                continue  # most artifacts and many jobs have nothing to do with tests
            except UNREADABLE as error:
                self._harvest.problems.append(f"{document.name}: {reason_of(error)}")
                continue
            self._harvest.quiet_logs += facts.unnamed_passes
            bursts |= {burst.detail: burst for burst, _ in facts.bursts}
            found += [facts] if tests else []
        self._harvest.bursts += [(source, burst) for burst in bursts.values()]
        return found


def _joined(found: list[Facts], time: float | None) -> Facts:
    conditions = {pair for facts in found for pair in facts.conditions.items()}
    names = [name for name, _ in conditions]
    return Facts(
        found[0].kind,
        time=time or found[0].time,
        conditions={name: value for name, value in conditions if names.count(name) == 1},
        unnamed_passes=all(facts.unnamed_passes for facts in found),
    )
