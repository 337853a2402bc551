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

Group = tuple[str, str, bool]  # runs that are counted together: their labels, their conditions, and `incomplete`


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


class TestCounts:
    """One test's outcomes. Tests with the same outcomes in the same runs share one."""

    def __init__(self, runs: list[Run], groups: list[Group], outcomes: bytes) -> None:
        self._runs, self._outcomes = runs, outcomes
        self.all = Count()
        self.rated = Count()  # without the incomplete logs, which would give too high a rate
        self.by_label: dict[tuple[str, str], Count] = defaultdict(Count)  # of all runs
        self.by_trait: dict[tuple[str, str], Count] = defaultdict(Count)  # of the rated runs, by label or condition
        self.groups: list[dict[str, str]] = []  # the traits of each group of rated runs in which it was not skipped
        for ((labels, conditions, incomplete), flags), times in Counter(zip(groups, outcomes, strict=True)).items():
            if not flags:
                continue
            counts = [self.all, *(self.by_label[label] for label in parse_labels(labels).items())]
            if not incomplete:
                traits = parse_labels(conditions) | parse_labels(labels)
                counts += [self.rated, *(self.by_trait[trait] for trait in traits.items())]
                self.groups += [traits] * (flags != SKIPPED)
            for count in counts:
                count.add(flags, times)

    def outcomes(self, having: int = 0xFF) -> list[tuple[Run, int]]:
        """The runs in which the test had one of these flags, oldest first."""
        return [(run, flags) for run, flags in zip(self._runs, self._outcomes, strict=True) if flags & having]

    @functools.cached_property
    def passed_and_failed(self) -> set[str]:
        return self._code_with_both(FAILED, PASSED)

    @functools.cached_property
    def xfailed_and_xpassed(self) -> set[str]:
        # A pass in JUnit may also be from a platform where the xfail mark is off, so it needs the same labels.
        return self._code_with_both(XFAILED, XPASSED) | self._code_with_both(XFAILED, MAYBE_XPASSED, same_labels=True)

    def _code_with_both(self, one: int, other: int, same_labels: bool = False) -> set[str]:
        """The tested code on which it had both outcomes, under the same options and version of Python."""

        def setups(flag: int) -> Iterator[tuple[tuple[str, str, str], str]]:
            for run, _ in self.outcomes(flag):
                if code := run.code:
                    conditions = parse_labels(run.conditions)
                    key = code, conditions.get("options", ""), run.labels if same_labels else ""
                    yield key, conditions.get("python", "")

        pythons = defaultdict(set)
        for key, python in setups(one):
            pythons[key].add(python)
        others = setups(other) if pythons else ()
        # A JUnit file does not tell the version, and matches any.
        return {key[0] for key, python in others if key in pythons and (not python or pythons[key] & {python, ""})}

    @functools.cached_property
    def flaky(self) -> bool:
        return bool(any(map(is_flaky, set(self._outcomes))) or self.passed_and_failed or self.xfailed_and_xpassed)


def count_tests(db: sqlite3.Connection, runs: dict[int, Run], tests: Iterable[int]) -> dict[int, TestCounts]:
    """By test number. Call it in the transaction that read `runs`."""
    found: dict[int, TestCounts] = {}
    in_order: list[Run] = []
    groups: list[Group] = []
    shared: dict[bytes, TestCounts] = {}
    for block, numbers in itertools.groupby(sorted(tests), key=lambda number: number // BLOCK):
        offsets = [number % BLOCK for number in numbers]
        first, width = offsets[0], offsets[-1] - offsets[0] + 1
        select = "SELECT run, substr(flags, ?, ?) FROM outcomes WHERE block = ?"
        rows = dict(db.execute(select, [first + 1, width, block]))
        of_block = sorted((runs[number] for number in rows), key=lambda run: (run.time, run.number))
        if of_block != in_order:
            in_order, shared = of_block, {}
            groups = [(run.labels, run.conditions, run.incomplete) for run in in_order]
        matrix = b"".join([(rows[run.number] or b"").ljust(width, b"\0") for run in in_order])
        for offset in offsets:
            column = matrix[offset - first :: width]
            if column not in shared:
                shared[column] = TestCounts(in_order, groups, column)
            found[block * BLOCK + offset] = shared[column]
    return found
