"""The tests of a round that no host has yet, and how many of them a host should get. All of it is pure."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from proctor._schedule.catalog import Test
from proctor._schedule.selection import group_key

_UNKNOWN_COST = 0.02  # seconds; the record of durations leaves out what is quick
_HEAVY = 0.05  # of a host's fair part: a unit that costs more starts first, since at the end it would set the pace
_FIRST_PARTS, _LATER_PART = (1 / 6, 1 / 2), 3 / 4  # of a host's fair part of what is left
_START_UPS_WORTH_SPLITTING = 20  # work that takes less than this many is not worth a further start-up


class Needs(NamedTuple):
    gpus: int = 0
    locks: frozenset[str] = frozenset()
    alone: bool = False
    suspect: int | None = None  # a test that was running when its host was lost gets a share to itself


@dataclass(eq=False)
class Unit:
    """Tests that stay in one share."""

    tests: list[Test]
    cost: float

    def needs(self, suspects: Iterable[int] = ()) -> Needs:
        return Needs(
            gpus=max(test.gpus for test in self.tests),
            locks=frozenset(lock for test in self.tests for lock in test.locks),
            alone=any(test.options.alone for test in self.tests),
            suspect=next((test.number for test in self.tests if test.number in suspects), None),
        )


def estimate_costs(tests: Sequence[Test], durations: Mapping[str, float]) -> list[float]:
    """The record has the slow tests and the slow modules. A module's other tests share what is left of its time."""
    left = {test.module: durations.get(test.module, 0.0) for test in tests}
    others = Counter(test.module for test in tests if test.id not in durations)
    for test in tests:
        left[test.module] -= durations.get(test.id, 0.0)
    return [durations.get(test.id) or max(left[test.module] / others[test.module], _UNKNOWN_COST) for test in tests]


def make_units(tests: Sequence[Test], costs: Sequence[float], dist: str, hosts: int) -> list[Unit]:
    """They keep the suite's order, so that a module's fixtures are set up on few hosts."""
    groups: dict[object, list[Test]] = defaultdict(list)
    for test in tests:
        groups[group_key(test.collected, dist) or test.number].append(test)
    units = [Unit(group, sum(costs[test.number] for test in group)) for group in groups.values()]
    heavy = _HEAVY * sum(costs) / hosts
    return sorted(units, key=lambda unit: -unit.cost if unit.cost > heavy else 0)


class Backlog:
    def __init__(self) -> None:
        self.cost = 0.0
        self._units: dict[Needs, deque[Unit]] = {}

    def __bool__(self) -> bool:
        return bool(self._units)

    def add(self, units: Iterable[Unit], suspects: Iterable[int] = ()) -> None:
        for unit in units:
            self._units.setdefault(unit.needs(suspects), deque()).append(unit)
            self.cost += unit.cost

    def count(self, fits: Callable[[Needs], bool]) -> int:
        return sum(len(units) for needs, units in self._units.items() if fits(needs))

    def take(self, cost: float, fits: Callable[[Needs], bool]) -> list[Unit]:
        """Units for about `cost`. What few hosts can run goes first, and what must run by itself goes last."""
        taken: list[Unit] = []
        for needs in sorted(filter(fits, self._units), key=_priority):
            by_itself = needs.alone or needs.suspect is not None
            if taken and (by_itself or cost <= 0):
                break
            units = self._units[needs]
            while units and (cost > 0 or needs.alone or not taken):
                taken.append(units.popleft())
                cost -= taken[-1].cost
                self.cost -= taken[-1].cost
            if not units:
                del self._units[needs]
            if by_itself:
                break
        return taken


def _priority(needs: Needs) -> tuple[bool, bool, int, bool]:
    return needs.suspect is not None, needs.alone, -needs.gpus, not needs.locks


@dataclass
class Pace:
    """What the finished shares of one host, or of all, have shown."""

    cost: float = 0.0
    seconds: float = 0.0

    def add(self, cost: float, seconds: float) -> None:
        self.cost += cost
        self.seconds += max(seconds, 1e-3)

    @property
    def speed(self) -> float:
        return self.cost / self.seconds


def share_cost(unfinished: float, waiting: float, hosts: int, own: Pace, overall: Pace, start_up: float) -> float:
    """How much a host should take. `unfinished` is what is `waiting` in the backlog and what other hosts still hold.

    The first share is small, since it shows how fast the host is. Every further one costs a new start-up and
    collection, so there are few of them, and the last ones are cut to end together.
    """
    fair = unfinished / hosts
    if not own.cost:
        # From the least to the most, so that the hosts do not all start their second sessions at once.
        least, most = _FIRST_PARTS
        return fair * min(most, least + (unfinished - waiting) / unfinished) if unfinished > 0 else 0.0
    fair *= min(1.0, own.speed / overall.speed)
    if own.speed < overall.speed / 2:  # any more would be done sooner elsewhere, start-up and all
        return fair * _LATER_PART
    start_up_cost = start_up * own.speed
    if fair > _START_UPS_WORTH_SPLITTING * start_up_cost:
        return fair * _LATER_PART
    return math.inf if waiting - fair < start_up_cost else max(fair, start_up_cost)
