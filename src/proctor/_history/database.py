"""The SQLite file: its schema, its version and its transactions.

Outcomes are packed: a row holds one byte for each of 256 tests in one run. So a run of 50,000 tests adds 200 rows, and
one test's history is one range of rows however many other tests there are.
"""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from proctor._history.paths import database_file
from proctor._model.errors import UsageError
from proctor._store import runs as store

VERSION = 1
BLOCK = 256

_APPLICATION = int.from_bytes(b"prct", "big")
_CACHE_KIB = 6000
_LOCK_TIMEOUT = 600.0  # seconds to wait for another process, which may be adding a large archive

_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    fingerprint TEXT NOT NULL UNIQUE,  -- of the content and the context together
    context TEXT NOT NULL,             -- the commit, attempt and labels as they were given
    origin TEXT,                       -- when it began, which its summary and its JUnit file share
    kind TEXT NOT NULL,                -- local, summary, junit, log or github
    source TEXT NOT NULL,
    time REAL NOT NULL,
    revision TEXT,                     -- a commit, or COMMIT+DIGEST for an edited checkout
    attempt INTEGER NOT NULL,
    labels TEXT NOT NULL,              -- JSON
    conditions TEXT NOT NULL,          -- JSON
    unnamed_passes INTEGER NOT NULL    -- a log that names only some of its results
);
CREATE INDEX runs_by_origin ON runs (origin) WHERE origin IS NOT NULL;
CREATE TABLE tests (key TEXT PRIMARY KEY, number INTEGER NOT NULL, id TEXT) WITHOUT ROWID;
CREATE TABLE numbering (tests INTEGER NOT NULL);
INSERT INTO numbering VALUES (0);
CREATE TABLE outcomes (block INTEGER, run INTEGER, flags BLOB NOT NULL, PRIMARY KEY (block, run)) WITHOUT ROWID;
CREATE TABLE messages (test INTEGER, run INTEGER, text TEXT NOT NULL, PRIMARY KEY (test, run)) WITHOUT ROWID;
CREATE TABLE skips (test INTEGER PRIMARY KEY, reason TEXT NOT NULL);
CREATE TABLE bursts (
    run INTEGER, time REAL, detail TEXT NOT NULL, report TEXT NOT NULL,
    tests TEXT NOT NULL,               -- JSON: the numbers of those that it hit
    PRIMARY KEY (run, time)
);
CREATE TABLE swept (address TEXT PRIMARY KEY, gave_results INTEGER NOT NULL) WITHOUT ROWID
"""


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


@contextlib.contextmanager
def opened(timeout: float = _LOCK_TIMEOUT) -> Iterator[sqlite3.Connection]:
    """The project's history, made if there is none. Any trouble with the file itself becomes a UsageError."""
    path = database_file()
    try:
        if not path.exists():
            store.state_directory(create=True)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=timeout, isolation_level=None)) as db:
            with transaction(db, "DEFERRED"):
                empty = _is_empty(db, path)
            db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            if empty:
                with transaction(db):
                    if _is_empty(db, path):
                        for statement in _SCHEMA.split(";\n"):  # executescript would end the transaction
                            db.execute(statement)
            yield db
    except sqlite3.OperationalError as error:
        raise UsageError(f"{path}: {error}") from None
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise UsageError(f"{path}: {error}; move it away to start a new history") from None


@contextlib.contextmanager
def transaction(db: sqlite3.Connection, kind: str = "IMMEDIATE") -> Iterator[None]:
    """All or nothing. A writer takes its lock at once, so that two of them queue and never deadlock."""
    db.execute(f"BEGIN {kind}")
    with db:
        yield


@contextlib.contextmanager
def savepoint(db: sqlite3.Connection) -> Iterator[Callable[[], object]]:
    """Undoes its block's writes after an exception, or when the function that it gives is called."""
    db.execute("SAVEPOINT part")
    try:
        yield lambda: db.execute("ROLLBACK TO part")
    except BaseException:
        if db.in_transaction:  # a full disk ends the whole transaction by itself
            db.execute("ROLLBACK TO part")
        raise
    finally:
        if db.in_transaction:
            db.execute("RELEASE part")


def _is_empty(db: sqlite3.Connection, path: Path) -> bool:
    """Raises UsageError if the file is neither empty nor a history that this release can read."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    (application,) = db.execute("PRAGMA application_id").fetchone()
    if (application, version) == (_APPLICATION, VERSION):
        return False
    if version > VERSION:
        raise UsageError(f"{path}: it has version {version}, and this release reads {VERSION}; upgrade proctor")
    if db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise UsageError(f"{path}: not a proctor history; move it away to start a new one")
    return True
