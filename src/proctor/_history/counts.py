"""Counts each test's outcomes, and decides whether it is flaky."""

import functools
import itertools
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from proctor._history.database import BLOCK
from proctor._history.results import FAILED, MAYBE_XPASSED, PASSED, RETRIED, SKIPPED, XFAILED, XPASSED, is_flaky
from proctor._history.runs import Run, parse_labels

Setup = tuple[str, str]  # a run's conditions and its labels, as JSON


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


class _Runs:
    """Runs in order of time, indexed once for all the tests that they hold."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.codes = [run.code for run in runs]
        self.by_code: dict[str | None, list[int]] = defaultdict(list)
        for position, code in enumerate(self.codes):
            self.by_code[code].append(position)
        # Runs with the same labels and conditions are counted together, as a group.
        numbers: dict[tuple[str, str, bool], int] = {}
        self.group_of_run = [numbers.setdefault((r.labels, r.conditions, r.incomplete), len(numbers)) for r in runs]
        self.groups = [
            (parse_labels(labels), parse_labels(conditions) | parse_labels(labels), incomplete)
            for labels, conditions, incomplete in numbers
        ]


class TestCounts:
    """One test's outcomes. Tests with the same outcomes in the same runs share one."""

    def __init__(self, index: _Runs, outcomes: bytes) -> None:
        self._index, self._outcomes = index, outcomes
        self.all = Count()
        self.rated = Count()  # without the incomplete logs, which would give too high a rate
        self.by_label: dict[tuple[str, str], Count] = defaultdict(Count)  # of all runs
        self.by_trait: dict[tuple[str, str], Count] = defaultdict(Count)  # of the rated runs, by label or condition
        self.groups: list[dict[str, str]] = []  # the traits of each group of rated runs in which it was not skipped
        for (group, flags), times in Counter(zip(index.group_of_run, outcomes, strict=True)).items():
            if not flags:
                continue
            labels, traits, incomplete = index.groups[group]
            counts = [self.all, *map(self.by_label.__getitem__, labels.items())]
            if not incomplete:
                counts += [self.rated, *map(self.by_trait.__getitem__, traits.items())]
                self.groups += [traits] if flags != SKIPPED else []
            for count in counts:
                count.add(flags, times)

    def outcomes(self, having: int = 0xFF) -> list[tuple[Run, int]]:
        """The runs in which the test had one of these flags, oldest first."""
        positions = itertools.compress(itertools.count(), self._outcomes.translate(_masked_by(having)))
        return [(self._index.runs[at], self._outcomes[at]) for at in positions]

    def pairs(self, one: int, other: int) -> Iterator[tuple[str, set[Setup], set[Setup]]]:
        """Each tested code on which the test had both outcomes, with the setups that gave the one and the other."""
        for code in set(itertools.compress(self._index.codes, self._outcomes.translate(_masked_by(one)))):
            runs = [(self._index.runs[at], self._outcomes[at]) for at in self._index.by_code[code]] if code else []
            ones, others = ({(r.conditions, r.labels) for r, flags in runs if flags & each} for each in (one, other))
            if code and others:
                yield code, ones, others

    @functools.cached_property
    def passed_and_failed(self) -> set[str]:
        return self._code_with_both(FAILED, PASSED)

    @functools.cached_property
    def xfailed_and_xpassed(self) -> set[str]:
        # A pass in JUnit may also be from a platform where the xfail mark is off, so it needs the same labels.
        return self._code_with_both(XFAILED, XPASSED) | self._code_with_both(XFAILED, MAYBE_XPASSED, same_labels=True)

    def _code_with_both(self, one: int, other: int, same_labels: bool = False) -> set[str]:
        return {
            code
            for code, ones, others in self.pairs(one, other)
            if any(_are_comparable(a, b, same_labels) for a, b in itertools.product(ones, others))
        }

    @functools.cached_property
    def flaky(self) -> bool:
        return bool(any(map(is_flaky, set(self._outcomes))) or self.passed_and_failed or self.xfailed_and_xpassed)


def _are_comparable(one: Setup, other: Setup, same_labels: bool) -> bool:
    """The options must be equal, and so must the version of Python where both runs tell it."""
    a, b = parse_labels(one[0]), parse_labels(other[0])
    same_python = a.get("python") == b.get("python") or "python" not in a or "python" not in b
    return same_python and a.get("options") == b.get("options") and (one[1] == other[1] or not same_labels)


@functools.cache
def _masked_by(mask: int) -> bytes:
    """A table for `bytes.translate`, which is much quicker than a loop over thousands of runs."""
    return bytes(flags & mask for flags in range(256))


def count_tests(db: sqlite3.Connection, runs: dict[int, Run], tests: Iterable[int]) -> dict[int, TestCounts]:
    """By test number. Call it in the transaction that read `runs`."""
    found: dict[int, TestCounts] = {}
    index = _Runs([])
    shared: dict[bytes, TestCounts] = {}
    for block, numbers in itertools.groupby(sorted(tests), key=lambda number: number // BLOCK):
        offsets = [number % BLOCK for number in numbers]
        first, width = offsets[0], offsets[-1] - offsets[0] + 1
        select = "SELECT run, substr(flags, ?, ?) FROM outcomes WHERE block = ?"
        rows = dict(db.execute(select, [first + 1, width, block]))
        in_order = sorted((runs[number] for number in rows), key=lambda run: (run.time, run.number))
        if in_order != index.runs:
            index, shared = _Runs(in_order), {}
        matrix = b"".join([(rows[run.number] or b"").ljust(width, b"\0") for run in in_order])
        for offset in offsets:
            column = matrix[offset - first :: width]
            if column not in shared:
                shared[column] = TestCounts(index, column)
            found[block * BLOCK + offset] = shared[column]
    return found
