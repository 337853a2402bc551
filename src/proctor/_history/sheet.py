"""Writes the results of one run into the database."""

import sqlite3
from array import array
from collections.abc import Iterable

import msgspec

from proctor._history.database import BLOCK
from proctor._history.identity import key_of
from proctor._history.results import FAILED, PASSED, RETRIED, SKIPPED, Facts, Result
from proctor._model.signatures import first_line

_LONGEST_MESSAGE = 400


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class Sheet:
    """Takes results in batches, within a transaction. It holds six bytes for each test, and never a test's name."""

    def __init__(self, db: sqlite3.Connection, run: int) -> None:
        self._db = db
        self._run = run
        self._earlier = bytearray()  # by test number: the outcome in earlier parts
        self._latest = bytearray()  # in the latest part that had the test
        self._parts = array("I")
        self._all_were_new = False

    def __call__(self, results: list[Result], ids: dict[str, str]) -> None:
        numbers = self._number([result[0] for result in results])
        earlier, latest, parts = self._earlier, self._latest, self._parts
        messages, reasons = [], []
        for number, (_, outcome, message, part) in zip(numbers, results, strict=True):
            if message:
                line = first_line(message)[:_LONGEST_MESSAGE]
                if outcome == SKIPPED:
                    reasons.append((number, line))
                else:
                    messages.append((number, self._run, line))
            if before := latest[number]:
                if parts[number] != part:
                    earlier[number] |= before
                elif outcome == SKIPPED:
                    outcome = before if before & FAILED else outcome
                elif outcome & PASSED and before & (FAILED | RETRIED):
                    outcome |= RETRIED
            latest[number], parts[number] = outcome, part
        self._db.executemany("INSERT OR IGNORE INTO messages VALUES (?, ?, ?)", messages)
        self._db.executemany("INSERT OR REPLACE INTO skips VALUES (?, ?)", reasons)
        if ids:
            nameless = "SELECT t.key FROM json_each(?) j CROSS JOIN tests t ON t.key = j.value WHERE t.id IS NULL"
            keys = self._db.execute(nameless, [as_json(list(ids))]).fetchall()
            self._db.executemany("UPDATE tests SET id = ? WHERE key = ?", [(ids[key], key) for (key,) in keys])

    def _number(self, keys: list[str]) -> list[int]:
        """Each key's number. Through JSON one call serves a whole batch, and in order it visits each page once."""
        wanted = sorted(dict.fromkeys(keys))
        known = None
        if self._all_were_new:  # so these likely are too, and looking for them first would double the work
            known = self._insert(wanted)
        if known is None:
            lookup = "SELECT json_group_array(t.number) FROM json_each(?) j LEFT JOIN tests t ON t.key = j.value"
            found = msgspec.json.decode(self._db.execute(lookup, [as_json(wanted)]).fetchone()[0])
            known = dict(zip(wanted, found, strict=True))
            new = [key for key in wanted if known[key] is None] if None in found else []
            known |= self._insert(new) or {}
            self._all_were_new = len(new) == len(wanted)
        return list(map(known.__getitem__, keys))

    def _insert(self, keys: list[str]) -> dict[str, int] | None:
        """Give keys the next numbers, and make room for all. None if some of them had numbers already."""
        (first,) = self._db.execute("SELECT tests FROM numbering").fetchone()
        insert = "INSERT OR IGNORE INTO tests SELECT value, ? + key, NULL FROM json_each(?)"
        inserted = self._db.execute(insert, [first, as_json(keys)]).rowcount
        end = first + len(keys) if inserted else first
        self._db.execute("UPDATE numbering SET tests = ?", [end])
        room = bytes(end - len(self._latest))
        self._earlier += room
        self._latest += room
        self._parts.frombytes(room * self._parts.itemsize)
        return dict(zip(keys, range(first, end), strict=True)) if inserted == len(keys) else None

    def finish(self, facts: Facts) -> int:
        """Write the outcomes beside any that the run has from other files. Returns the number of tests."""
        tests = 0
        for start in range(0, len(self._latest), BLOCK):
            if flags := _union([self._earlier[start : start + BLOCK], self._latest[start : start + BLOCK]]):
                tests += len(flags) - flags.count(0)
                place = [start // BLOCK, self._run]
                stored = self._db.execute("SELECT flags FROM outcomes WHERE block = ? AND run = ?", place).fetchone()
                flags = _union([flags, *stored]) if stored else flags
                self._db.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?)", [*place, flags])
        for burst, deaths in facts.bursts:
            lookup = "SELECT json_group_array(number) FROM tests WHERE key IN (SELECT value FROM json_each(?))"
            keys = [death.test if facts.kind == "junit" else key_of(death.test) for death in deaths]
            (hit,) = self._db.execute(lookup, [as_json(keys)]).fetchone()
            row = [self._run, burst.at, burst.detail, burst.report, hit]
            self._db.execute("INSERT OR REPLACE INTO bursts VALUES (?, ?, ?, ?, ?)", row)
        return tests


def _union(blocks: Iterable[bytes | bytearray]) -> bytes:
    flags = 0
    for block in blocks:
        flags |= int.from_bytes(block, "little")
    return flags.to_bytes(BLOCK, "little").rstrip(b"\0")
