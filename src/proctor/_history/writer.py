"""Writes the results of one run into the database."""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Callable

import msgspec

from proctor._history.database import BLOCK, as_json
from proctor._history.ids import key_of
from proctor._history.results import FAILED, PASSED, RETRIED, SKIPPED, XPASSED, Result, RunInfo, merge_setups
from proctor._model.signatures import first_line

_LONGEST_MESSAGE = 400
_STRICT_XPASS = ("[XPASS(strict)]", "Unexpected success")  # every format reports these as failures


class Writer:
    """Takes results in batches, within a transaction. It keeps a few bytes for each test, and never a test's name."""

    def __init__(self, db: sqlite3.Connection, run: int, mask: Callable[[str], str] = str) -> None:
        self._db = db
        self._run = run
        self._mask = mask
        # By setup and test number: the outcome in earlier parts, and in the latest part that had the test.
        self._outcomes: dict[str, tuple[bytearray, bytearray]] = defaultdict(lambda: (bytearray(), bytearray()))
        self._latest_part = array("I")
        self._all_were_new = False

    def add(self, results: list[Result], ids: dict[str, str], setup: str) -> None:
        numbers = self._numbers([result[0] for result in results])
        (earlier, latest), parts = self._outcomes[setup], self._latest_part
        size = max(numbers, default=0) + 1
        for each in (earlier, latest):
            each += bytes(max(0, size - len(each)))
        parts.frombytes(bytes(max(0, size - len(parts)) * parts.itemsize))
        messages, skip_reasons = [], []
        for number, (_, outcome, message, part) in zip(numbers, results, strict=True):
            if message:
                line = self._mask(first_line(message)[: 2 * _LONGEST_MESSAGE])[:_LONGEST_MESSAGE]
                if outcome == SKIPPED:
                    skip_reasons.append((number, line))
                else:
                    messages.append((number, self._run, line))
                    outcome |= XPASSED if line.startswith(_STRICT_XPASS) else 0
            if before := latest[number]:
                if parts[number] != part:
                    earlier[number] |= before
                elif before & (FAILED | RETRIED):  # only a pass makes good a bad attempt
                    outcome = outcome | RETRIED if outcome & PASSED else FAILED
            latest[number], parts[number] = outcome, part
        self._db.executemany("INSERT OR IGNORE INTO messages VALUES (?, ?, ?)", messages)
        self._db.executemany("INSERT OR REPLACE INTO skips VALUES (?, ?)", skip_reasons)
        if ids:
            without_id = "SELECT t.key FROM json_each(?) j CROSS JOIN tests t ON t.key = j.value WHERE t.id IS NULL"
            keys = self._db.execute(without_id, [as_json(list(ids))]).fetchall()
            self._db.executemany("UPDATE tests SET id = ? WHERE key = ?", [(ids[key], key) for (key,) in keys])

    def _numbers(self, keys: list[str]) -> list[int]:
        """Each key's number. Passed as JSON, a batch is one query; sorted, it visits each page of the index once."""
        wanted = sorted(dict.fromkeys(keys))
        # After a batch of new tests these are likely new too, and looking them up first would double the work.
        if not (self._all_were_new and (known := self._insert(wanted))):
            lookup = "SELECT json_group_array(t.number) FROM json_each(?) j LEFT JOIN tests t ON t.key = j.value"
            found = msgspec.json.decode(self._db.execute(lookup, [as_json(wanted)]).fetchone()[0])
            known = dict(zip(wanted, found, strict=True))
            new = [key for key in wanted if known[key] is None] if None in found else []
            known |= self._insert(new)
            self._all_were_new = len(new) == len(wanted)
        return list(map(known.__getitem__, keys))

    def _insert(self, keys: list[str]) -> dict[str, int]:
        """Give keys the next numbers. Returns none if some of them had numbers already."""
        (first,) = self._db.execute("SELECT tests FROM numbering").fetchone()
        insert = "INSERT OR IGNORE INTO tests SELECT value, ? + key, NULL FROM json_each(?)"
        if inserted := self._db.execute(insert, [first, as_json(keys)]).rowcount:
            self._db.execute("UPDATE numbering SET tests = ?", [first + len(keys)])
        return dict(zip(keys, range(first, first + len(keys)), strict=True)) if inserted == len(keys) else {}

    def finish(self, info: RunInfo) -> bytes:
        """Write the bursts, and return the outcomes by test number for `save_outcomes`."""
        for burst, deaths in info.bursts:
            burst.report = self._mask(burst.report)
            lookup = "SELECT json_group_array(number) FROM tests WHERE key IN (SELECT value FROM json_each(?))"
            keys = [death.test if info.kind == "junit" else key_of(death.test) for death in deaths]
            (tests,) = self._db.execute(lookup, [as_json(keys)]).fetchone()
            row = [self._run, burst.at, burst.detail, burst.report, tests]
            self._db.execute("INSERT OR REPLACE INTO bursts VALUES (?, ?, ?, ?, ?)", row)
        return merge_setups((setup, each) for setup, pair in self._outcomes.items() for each in pair)


def save_outcomes(db: sqlite3.Connection, run: int, outcomes: bytes | bytearray) -> None:
    for start in range(0, len(outcomes), BLOCK):
        if flags := outcomes[start : start + BLOCK].rstrip(b"\0"):
            db.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?)", [start // BLOCK, run, flags])
        else:
            db.execute("DELETE FROM outcomes WHERE block = ? AND run = ?", [start // BLOCK, run])


def load_outcomes(db: sqlite3.Connection, run: int) -> bytearray:
    (tests,) = db.execute("SELECT tests FROM numbering").fetchone()
    outcomes = bytearray(tests)
    for start in range(0, tests, BLOCK):
        for (flags,) in db.execute("SELECT flags FROM outcomes WHERE block = ? AND run = ?", [start // BLOCK, run]):
            outcomes[start : start + len(flags)] = flags
    return outcomes
