"""Counts what happened to each test."""

import functools
import itertools
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from proctor._history.database import BLOCK
from proctor._history.results import FAILED, PASSED, RETRIED, SKIPPED
from proctor._history.runs import Run, all_runs, labels_of
from proctor._history.sheet import as_json


class Setting(NamedTuple):
    """The labels and conditions that some runs share."""

    labels: dict[str, str]
    traits: dict[str, str]  # labels and conditions together


@dataclass
class Count:
    runs: int = 0
    failures: int = 0
    retried: int = 0
    skips: int = 0

    @property
    def ran(self) -> int:
        return self.runs - self.skips

    @property
    def bad(self) -> int:
        return self.failures + self.retried

    def add(self, flags: int, times: int) -> None:
        self.runs += times
        if flags & FAILED:
            self.failures += times
        elif flags & RETRIED:
            self.retried += times
        elif flags == SKIPPED:
            self.skips += times


def total(counts: Iterable[Count]) -> Count:
    whole = Count()
    for count in counts:
        whole.runs += count.runs
        whole.failures += count.failures
        whole.retried += count.retried
        whole.skips += count.skips
    return whole


class Tally(Count):
    """One test's outcomes. Tests that fared alike share one."""

    def __init__(self, runs: list[Run], column: bytes, settings: list[Setting], setting_of_run: list[int]) -> None:
        super().__init__()
        self._runs, self._column = runs, column
        counts: dict[int, Count] = defaultdict(Count)
        for (setting, flags), times in Counter(zip(setting_of_run, column, strict=True)).items():
            if flags:
                self.add(flags, times)
                counts[setting].add(flags, times)
        self.by_setting = [(settings[setting], count) for setting, count in counts.items()]

    def outcomes(self) -> Iterator[tuple[Run, int]]:
        """Each run that had the test, with its flags, oldest first."""
        return itertools.compress(zip(self._runs, self._column, strict=True), self._column)

    @functools.cached_property
    def split_revisions(self) -> list[str]:
        """The commits on which it both passed and failed, in different runs."""
        if not self.failures:
            return []
        failed = {run.revision for run, flags in self.outcomes() if flags & FAILED}
        passed = {run.revision for run, flags in self.outcomes() if flags & PASSED}
        return sorted(filter(None, failed & passed))

    @functools.cached_property
    def split_runs(self) -> int:
        """The runs in which it both passed and failed: in different rounds, steps or sessions."""
        both = PASSED | FAILED
        return sum(self._column.count(flags) for flags in set(self._column) if flags & both == both)

    @property
    def flaky(self) -> bool:
        return bool(self.retried or self.split_runs or self.split_revisions)

    def by_trait(self, labels_only: bool = False) -> dict[str, dict[str, Count]]:
        groups: dict[str, dict[str, list[Count]]] = defaultdict(lambda: defaultdict(list))
        for setting, count in self.by_setting:
            for name, value in (setting.labels if labels_only else setting.traits).items():
                groups[name][value].append(count)
        return {
            name: {value: total(counts) for value, counts in sorted(values.items())}
            for name, values in sorted(groups.items())
        }


class Tallies:
    """Use within a transaction, so that runs and outcomes agree."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.runs = all_runs(db)
        self._settings: list[Setting] = []
        self._setting_numbers: dict[tuple[str, str], int] = {}

    def of(self, tests: Iterable[int]) -> Iterator[tuple[int, Tally]]:
        runs: list[Run] = []
        settings: list[int] = []
        alike: dict[bytes, Tally] = {}
        for block, numbers in itertools.groupby(sorted(tests), key=lambda number: number // BLOCK):
            offsets = [number % BLOCK for number in numbers]
            first, width = offsets[0], offsets[-1] - offsets[0] + 1
            select = "SELECT run, substr(flags, ?, ?) FROM outcomes WHERE block = ?"
            rows = dict(self._db.execute(select, [first + 1, width, block]))
            of_block = sorted((self.runs[number] for number in rows), key=lambda run: (run.time, run.number))
            if of_block != runs:
                runs, alike = of_block, {}
                settings = [self._setting_of(run) for run in runs]
            matrix = b"".join([(rows[run.number] or b"").ljust(width, b"\0") for run in runs])
            for offset in offsets:
                column = matrix[offset - first :: width]
                if column not in alike:
                    alike[column] = Tally(runs, column, self._settings, settings)
                yield block * BLOCK + offset, alike[column]

    def _setting_of(self, run: Run) -> int:
        texts = run.labels, run.conditions
        if texts not in self._setting_numbers:
            self._setting_numbers[texts] = len(self._settings)
            labels = labels_of(run.labels)
            self._settings.append(Setting(labels, labels_of(run.conditions) | labels))
        return self._setting_numbers[texts]


def tests_by_key(db: sqlite3.Connection, keys: Iterable[str]) -> dict[str, int]:
    select = "SELECT key, number FROM tests WHERE key IN (SELECT value FROM json_each(?))"
    return dict(db.execute(select, [as_json(list(keys))]))
