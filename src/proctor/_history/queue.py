"""Moves queued local runs into the database, and looks up what it knows about a run's tests."""

import contextlib
import sqlite3
from collections.abc import Collection, Iterator
from pathlib import Path

from proctor._history import database
from proctor._history.counts import count_tests
from proctor._history.ids import key_of
from proctor._history.paths import queued_runs
from proctor._history.quarantine import passes_that_release
from proctor._history.readers.summary import origin_of_summary, read_summary
from proctor._history.runs import Context, all_runs, insert_run, next_run
from proctor._history.writer import Writer, save_outcomes
from proctor._model.errors import UsageError
from proctor._model.text import plural
from proctor._store import runs as store

_LOCK_TIMEOUT = 0.5  # seconds; a run does not wait for a long `history add`


def store_queued(db: sqlite3.Connection) -> None:
    """An entry is removed only once its run is stored, and one that is stored already adds nothing."""
    if not (entries := queued_runs()):
        return
    with database.transaction(db):
        for entry in entries:
            _store(db, entry)
    for entry in entries:
        with contextlib.suppress(OSError):
            entry.unlink()


def _store(db: sqlite3.Connection, entry: Path) -> None:
    try:
        summary = store.load_summary(entry)
    except UsageError:
        return  # another process has taken it, or a crash of the machine tore it
    run_id, _, revision = entry.stem.partition("@")
    source = f"local run {run_id}"
    stored = "SELECT 1 FROM runs WHERE fingerprint = ? OR origin = ?"
    if db.execute(stored, [source, origin_of_summary(summary)]).fetchone():
        return
    writer = Writer(db, run := next_run(db))
    info = read_summary(summary, writer.add)
    info.commit = revision or None
    if outcomes := writer.finish(info):
        save_outcomes(db, run, outcomes)
        insert_run(db, run, source, "local", source, Context(), info)


def try_to_store_queued() -> bool:
    try:
        with database.opened(_LOCK_TIMEOUT) as db:
            store_queued(db)
    except UsageError:
        return False
    return True


@contextlib.contextmanager
def _up_to_date() -> Iterator[sqlite3.Connection]:
    """For reading. The queued runs are stored first, unless another process is writing."""
    with database.opened(_LOCK_TIMEOUT) as db:
        with contextlib.suppress(sqlite3.OperationalError):
            store_queued(db)
        with database.transaction(db, "DEFERRED"):
            yield db


def latest_message(test_id: str) -> str:
    select = """
        SELECT text FROM tests t JOIN messages m ON m.test = t.number JOIN runs r ON r.number = m.run
        WHERE key = ? ORDER BY time DESC, run DESC
    """
    with _up_to_date() as db:
        return str((db.execute(select, [key_of(test_id)]).fetchone() or [""])[0])


def look_up(bad: Collection[str], quarantined: Collection[str]) -> dict[str, str]:
    """By id, a sentence for each bad test that is flaky, and for each quarantined one that may be let out."""
    keys = {test_id: key_of(test_id) for test_id in (*bad, *quarantined)}
    with _up_to_date() as db:
        select = "SELECT key, number FROM tests WHERE key IN (SELECT value FROM json_each(?))"
        numbers = dict(db.execute(select, [database.as_json(list(keys.values()))]))
        counts = count_tests(db, all_runs(db), numbers.values())
    sentences = {}
    for test_id, test in ((test_id, counts[numbers[key]]) for test_id, key in keys.items() if key in numbers):
        if test_id in bad and test.flaky:
            rate = f": it failed or needed a retry in {test.rated.bad:,} of {plural(test.rated.ran, 'run')}"
            sentences[test_id] = "known to be flaky" + (rate if test.rated.bad else "")
        elif test_id not in bad and (passes := passes_that_release(test)):
            sentences[test_id] = f"has passed {passes:,} runs in a row, and can be let out of quarantine"
    return sentences
