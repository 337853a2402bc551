"""The selected tests, and how another process's collection is matched to them."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from proctor._model.overrides import OptionResolver
from proctor._model.settings import TestOptions
from proctor._protocol.messages import CollectedTest

# From a place in the catalog's collection to the same test's place in one process's. A range where they are equal.
Positions = dict[int, int] | range


class Test(Struct, eq=False):
    """One selected test. It never changes."""

    __test__ = False

    number: int
    place: int  # in the catalog's collection; two tests share one where the same test is to run twice
    id: str
    module: str
    collected: CollectedTest
    options: TestOptions
    locks: tuple[str, ...]

    @property
    def gpus(self) -> int:
        return self.options.gpus or 0


class Catalog:
    """The first collection of each module is the one that counts, and later ones are matched to it."""

    def __init__(self, resolver: OptionResolver) -> None:
        self.tests: list[Test] = []
        self._resolver = resolver
        self._collection: list[CollectedTest] = []
        self._places: dict[str, list[int]] = defaultdict(list)  # by module

    def add(self, found: Sequence[CollectedTest], chosen: Iterable[int], lock_groups: bool = False) -> list[Test]:
        """Take in a collection, and select the tests at the positions `chosen`. Raises UsageError for a bad mark.

        With `lock_groups`, the tests of an `xdist_group` take turns, for runs in which they cannot share a process.
        """
        offset, first = len(self._collection), len(self.tests)
        self._collection += found
        for place, each in enumerate(found, offset):
            self._places[each.module].append(place)
        all_options = [self._resolver.options(each.id, each.marks) for each in found]
        for number, position in enumerate(chosen, first):
            each, options = found[position], all_options[position]
            locks = (*options.lock, f"@{each.group}") if lock_groups and each.group else options.lock
            self.tests.append(Test(number, offset + position, each.id, each.module, each, options, locks))
        return self.tests[first:]

    def add_unplaced(self, found: CollectedTest) -> list[Test]:
        """Select a test that is in no collection, and so is never looked for in another process's."""
        options = self._resolver.options(found.id)
        self.tests.append(Test(len(self.tests), -1, found.id, found.module, found, options, ()))
        return self.tests[-1:]

    @property
    def size(self) -> int:
        """How many tests were collected, selected or not."""
        return len(self._collection)

    def match_suite(self, found: Sequence[CollectedTest]) -> Positions:
        """Where the catalog's tests are in another process's collection of the whole suite."""
        same = [each.id for each in found] == [each.id for each in self._collection]
        return range(len(found)) if same else self._match(found, range(self.size))

    def match_modules(self, found: Sequence[CollectedTest], modules: Iterable[str]) -> dict[int, int]:
        return self._match(found, [place for module in modules for place in self._places[module]])

    def _match(self, found: Sequence[CollectedTest], places: Sequence[int]) -> dict[int, int]:
        known = self._collection
        by_id: dict[str, deque[int]] = defaultdict(deque)
        for position, each in enumerate(found):
            by_id[each.id].append(position)
        positions = {place: same.popleft() for place in places if (same := by_id.get(known[place].id))}
        # Random parameters and generated names make ids differ between processes. What is left over is paired in the
        # order of collection, but only among tests that are named alike, so that none gets another's verdict.
        for likeness in (_without_parameters, _without_class, _without_numbers):
            if len(positions) == len(places):
                break
            taken = set(positions.values())
            missing = _grouped(known, (place for place in places if place not in positions), likeness)
            spare = _grouped(found, (at for at in range(len(found)) if at not in taken), likeness)
            for key, group in missing.items():
                if len(group) == len(spare[key]):
                    positions.update(zip(group, spare[key], strict=True))
        return positions


def _grouped(
    tests: Sequence[CollectedTest], indexes: Iterable[int], likeness: Callable[[str], str]
) -> dict[tuple[str, str], list[int]]:
    groups = defaultdict(list)
    for index in sorted(indexes, key=lambda index: tests[index].rank):
        groups[tests[index].module, likeness(tests[index].id)].append(index)
    return groups


def _without_parameters(test_id: str) -> str:
    return (test_id.partition("::")[2] or test_id).partition("[")[0]


def _without_class(test_id: str) -> str:
    return re.split(r"::|\.", _without_parameters(test_id))[-1]


def _without_numbers(test_id: str) -> str:
    """Only long ones, such as an address or a UUID: `test_1` and `test_2` are different tests."""
    return re.sub(r"[0-9a-fA-F-]{5,}", "", _without_parameters(test_id))
