"""Folds the local runs that wait in the pending folder into the database."""

import contextlib
import sqlite3
from collections.abc import Collection
from pathlib import Path

from proctor._history import database
from proctor._history.identity import key_of
from proctor._history.local import PENDING_FOLDER
from proctor._history.runs import Context, insert_run, next_run
from proctor._history.sheet import Sheet
from proctor._history.tally import Tallies, tests_by_key
from proctor._model.errors import UsageError
from proctor._model.text import plural
from proctor._store import runs as store

_PATIENCE_OF_A_RUN = 0.5  # seconds; a run does not wait for a long import


def waiting() -> list[Path]:
    return sorted((store.state_directory() / PENDING_FOLDER).glob("[!.]*@*.json"))


def fold(db: sqlite3.Connection) -> None:
    """An entry is removed only once its run is stored, and one that is stored already adds nothing."""
    if not waiting():
        return
    with database.transaction(db):
        entries = waiting()
        for entry in entries:
            _fold_one(db, entry)
    for entry in entries:
        with contextlib.suppress(OSError):
            entry.unlink()


def _fold_one(db: sqlite3.Connection, entry: Path) -> None:
    from proctor._history.summaries import origin_of_summary, read_summary

    try:
        summary = store.load_summary(entry)
    except UsageError:
        return  # another process has folded it, or a crash of the machine tore it
    run_id, _, revision = entry.stem.partition("@")
    source = f"local run {run_id}"
    stored = "SELECT 1 FROM runs WHERE fingerprint = ? OR origin = ?"
    if db.execute(stored, [source, origin_of_summary(summary)]).fetchone():
        return
    run = next_run(db)
    sheet = Sheet(db, run)
    facts = read_summary(summary, sheet)
    facts.commit = revision or None
    if sheet.finish(facts):
        insert_run(db, run, source, "local", source, Context(), facts)


def fold_if_free() -> bool:
    try:
        with database.opened(_PATIENCE_OF_A_RUN) as db:
            fold(db)
    except UsageError:
        return False
    return True


def flaky_sentences(test_ids: Collection[str]) -> dict[str, str]:
    with database.opened(_PATIENCE_OF_A_RUN) as db:
        with contextlib.suppress(sqlite3.OperationalError):
            fold(db)
        with database.transaction(db, "DEFERRED"):
            keys = {test_id: key_of(test_id) for test_id in test_ids}
            numbers = tests_by_key(db, keys.values())
            tallies = dict(Tallies(db).of(numbers.values()))
    return {
        test_id: f"known to be flaky: it failed or needed a retry in {tally.bad:,} of {plural(tally.ran, 'run')}"
        for test_id, key in keys.items()
        if (tally := tallies.get(numbers.get(key, -1))) and tally.flaky
    }
