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
        """Each key's number. Going through JSON makes one call into SQLite serve a whole batch."""
        lookup = "SELECT json_group_array(t.number) FROM json_each(?) j LEFT JOIN tests t ON t.key = j.value"
        numbers = msgspec.json.decode(self._db.execute(lookup, [as_json(keys)]).fetchone()[0])
        (count,) = self._db.execute("SELECT tests FROM numbering").fetchone()
        if None in numbers:
            new: dict[str, int] = {}
            numbers = [
                new.setdefault(key, count + len(new)) if number is None else number
                for key, number in zip(keys, numbers, strict=True)
            ]
            insert = "INSERT INTO tests SELECT value, ? + key, NULL FROM json_each(?)"
            self._db.execute(insert, [count, as_json(list(new))])
            count += len(new)
            self._db.execute("UPDATE numbering SET tests = ?", [count])
        room = bytes(count - len(self._latest))
        self._earlier += room
        self._latest += room
        self._parts.frombytes(room * self._parts.itemsize)
        return list(numbers)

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
