"""Adds files to the history, each as one run, and each run once."""

import hashlib
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from proctor._history import database
from proctor._history.documents import UNREADABLE, Document, Unreadable, documents, reason_of
from proctor._history.formats import head_of, read_document
from proctor._history.results import Facts, Foreign
from proctor._history.runs import Context, claim_run, insert_run, next_run
from proctor._history.sheet import Sheet

_CLAIMS_TO_BE_RESULTS = (".xml", ".json")


@dataclass
class Receipt:
    """What became of one file."""

    name: str
    # known: the history had it. empty: sound, but it names no test. ignored: a stranger in a folder or an archive.
    fate: Literal["added", "known", "empty", "ignored", "refused"]
    reason: str = ""
    tests: int = 0
    facts: Facts = field(default_factory=lambda: Facts("log"))


class _SameRun(Exception):
    """The history has this run from another source. Raising it undoes what reading the file wrote."""

    def __init__(self, number: int, kind: str, facts: Facts) -> None:
        self.number, self.kind, self.facts = number, kind, facts


def add_paths(db: sqlite3.Connection, paths: Iterable[str], context: Context) -> list[Receipt]:
    """It is all one transaction, so a kill leaves the history as it was."""
    receipts: list[Receipt] = []
    with database.transaction(db):
        for path in paths:
            found = [_try_to_add(db, document, context) for document in documents(path)]
            if all(receipt.fate == "ignored" for receipt in found):
                found = [Receipt(path, "refused", "it holds no proctor summary, JUnit file or pytest log")]
            receipts += found
    return receipts


def read_into(db: sqlite3.Connection, run: int, document: Document) -> tuple[Facts, int]:
    """Write a file's results under a run's number, wholly or not at all. Returns also the number of tests."""
    with database.savepoint(db):
        sheet = Sheet(db, run)
        facts = read_document(document, sheet)
        return facts, sheet.finish(facts)


def _try_to_add(db: sqlite3.Connection, document: Document | Unreadable, context: Context) -> Receipt:
    if isinstance(document, Unreadable):
        return Receipt(document.name, "refused", document.reason)
    try:
        return _add(db, document, context)
    except UNREADABLE as error:
        claims = document.named or document.name.lower().endswith(_CLAIMS_TO_BE_RESULTS)
        stranger = isinstance(error, Foreign) and not claims
        return Receipt(document.name, "ignored" if stranger else "refused", reason_of(error))


def _add(db: sqlite3.Connection, document: Document, context: Context) -> Receipt:
    fingerprint = _fingerprint(document, context)
    if db.execute("SELECT 1 FROM runs WHERE fingerprint = ?", [fingerprint]).fetchone():
        return Receipt(document.name, "known")
    run = next_run(db)
    twins = "SELECT number, kind FROM runs WHERE origin = ? AND (kind = 'local' OR (kind != ? AND context = ?))"
    try:
        with database.savepoint(db):
            facts, tests = read_into(db, run, document)
            if twin := db.execute(twins, [facts.origin, facts.kind, context.text]).fetchone():
                raise _SameRun(twin[0], twin[1], facts)
    except _SameRun as same:
        if same.facts.kind == "summary":  # it knows more than a JUnit file: ids, and when processes died
            db.execute("DELETE FROM bursts WHERE run = ?", [same.number])
            read_into(db, same.number, document)
        if same.kind != "summary":
            claim_run(db, same.number, fingerprint, context, same.facts)
        return Receipt(document.name, "known")
    if not tests:
        return Receipt(document.name, "empty", facts=facts)
    insert_run(db, run, fingerprint, facts.kind, document.name, context, facts)
    return Receipt(document.name, "added", tests=tests, facts=facts)


def _fingerprint(document: Document, context: Context) -> str:
    digest = hashlib.sha256(context.text.encode())
    with document.open() as file:
        head_of(file)  # so that a large binary is refused before it is read
        for chunk in iter(lambda: file.read(1 << 18), b""):
            digest.update(chunk)
    return digest.hexdigest()
