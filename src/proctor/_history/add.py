"""Adds files to the history, each as one run, and each run once."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from proctor._history import database
from proctor._history.readers.files import UNREADABLE, Document, documents, reason_of
from proctor._history.readers.formats import peek, read_document
from proctor._history.results import NoResults, RunInfo
from proctor._history.runs import Context, insert_run, next_run, update_run
from proctor._history.writer import Writer, save_outcomes
from proctor._store.masking import Masker


@dataclass
class FileResult:
    name: str
    # known: the history had it. empty: valid, but it names no test. ignored: another kind of file, in a folder or zip.
    state: Literal["added", "known", "empty", "ignored", "refused"]
    reason: str = ""
    tests: int = 0
    info: RunInfo | None = None


def add_paths(db: sqlite3.Connection, paths: Iterable[str], context: Context) -> list[FileResult]:
    """It is all one transaction, so a kill leaves the history as it was."""
    results: list[FileResult] = []
    with database.transaction(db):
        for path in paths:
            found = []
            for document in documents(path):
                try:
                    found.append(_add(db, document, context))
                except UNREADABLE as error:
                    meant = document.named or document.name.lower().endswith((".xml", ".json"))
                    ignored = isinstance(error, NoResults) and not meant
                    found.append(FileResult(document.name, "ignored" if ignored else "refused", reason_of(error)))
            if all(each.state == "ignored" for each in found):
                found = [FileResult(path, "refused", "it holds no proctor summary, JUnit file or pytest log")]
            results += found
    return results


def read_into(db: sqlite3.Connection, run: int, document: Document) -> tuple[RunInfo, bytes]:
    """Store a file's messages and bursts under a run's number, wholly or not at all. Returns also its outcomes."""
    with database.savepoint(db):
        writer = Writer(db, run, Masker(os.environ))
        info = read_document(document, writer.add)
        return info, writer.finish(info)


def _add(db: sqlite3.Connection, document: Document, context: Context) -> FileResult:
    digest = hashlib.sha256(context.text.encode())
    with document.open() as file:
        peek(file)  # so that a large binary is refused before it is read
        for chunk in iter(lambda: file.read(1 << 18), b""):
            digest.update(chunk)
    fingerprint = digest.hexdigest()
    if db.execute("SELECT 1 FROM runs WHERE fingerprint = ?", [fingerprint]).fetchone():
        return FileResult(document.name, "known")

    # The history may have this run from another source: as a local run, or from its summary or its JUnit file.
    same_run = "SELECT number, kind FROM runs WHERE origin = ? AND (kind = 'local' OR (kind != ? AND context = ?))"
    with database.savepoint(db) as undo:
        info, outcomes = read_into(db, run := next_run(db), document)
        if stored := db.execute(same_run, [info.origin, info.kind, context.text]).fetchone():
            undo()
    if stored:
        run, kind = stored
        if info.kind == "summary":  # it knows more than a JUnit file: ids, options, and when processes died
            db.execute("DELETE FROM bursts WHERE run = ?", [run])
            save_outcomes(db, run, read_into(db, run, document)[1])
        if kind != "summary":
            update_run(db, run, fingerprint, context, info)
        return FileResult(document.name, "known")
    if outcomes:
        save_outcomes(db, run, outcomes)
        insert_run(db, run, fingerprint, info.kind, document.name, context, info)
    return FileResult(document.name, "added" if outcomes else "empty", "", len(outcomes) - outcomes.count(0), info)
