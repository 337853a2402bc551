"""What `why` tries, and in which order: the likely and the cheap come first."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from proctor._diagnose.experiments import Lab, Outcome, Setup

Family = Literal["order", "cpus", "hash-seed", "load", "parallel"]

_WORKERS = 3  # beside the test's own
_LEAD_IN = 20  # quick tests before the one under study, so that its neighbours have begun by the time it does
_WORTH_A_LEAD_IN = 0.05  # seconds that a neighbour takes
_SEEDS = 16  # one order of a set of three escapes this many one time in eighteen
_SHUFFLES = 8
_FEW_TESTS = 40


@dataclass(frozen=True)
class Recollection:
    """The test's place in a recorded run."""

    outcome: Outcome
    before: tuple[str, ...]
    beside: tuple[tuple[str, ...], ...] = ()  # what the other workers had begun by the time it ended
    overlapping: tuple[str, ...] = ()
    random_seed: int | None = None


@dataclass(frozen=True)
class Puzzle:
    target: str
    tests: Sequence[str]  # the selection in its default order, the target included
    conditions: Setup = field(default_factory=Setup)  # CPUs and load, as given or recorded
    recorded: Recollection | None = None


@dataclass(frozen=True)
class Probe:
    family: Family
    setup: Setup
    name: str = ""
    tries: int = 1


class Probes:
    """The lists are lazy, so that each probe can use what the earlier ones measured."""

    def __init__(self, puzzle: Puzzle, lab: Lab, base: Setup, draw: random.Random) -> None:
        self._puzzle, self._lab, self._base, self._draw = puzzle, lab, base, draw
        self._given = replace(base, cpus=puzzle.conditions.cpus, load=puzzle.conditions.load)
        self._seeds = [str(draw.randrange(1, 2**32)) for _ in range(_SEEDS)]
        self._ranking: list[str] = []
        self._position = puzzle.tests.index(puzzle.target)

    def for_failure(self) -> Iterator[Probe]:
        recorded = self._puzzle.recorded
        if self._given != self._base:
            yield Probe("load" if self._given.load else "cpus", self._given, tries=2)
        if recorded and recorded.outcome.verdict == "failed":
            yield self._order("in the recorded order", recorded.before, 2, random_seed=recorded.random_seed)
        yield from self._orders()
        yield from self._fewer_cpus(5)
        yield from self._hash_seeds(_SEEDS // 3)
        if not self._given.load:
            yield Probe("load", replace(self._base, load=min(4 * self._lab.cpus, 256)), tries=3)
        yield from self._recorded_neighbours()
        yield from self._slowest_neighbour(1)
        yield from self._neighbours(batches=1)

    def for_rare_failure(self) -> Iterator[Probe]:
        """For a failure that has not shown yet: more tries, and the orders that are many."""
        yield from self._hash_seeds(_SEEDS)
        yield from (replace(probe, tries=3) for probe in self._orders())
        yield from self._fewer_cpus(10)
        yield Probe("load", replace(self._base, cpus=self.one_cpu().cpus, load=4), tries=3)
        others = self._others()
        for _ in range(_SHUFFLES if len(others) > 2 else 0):
            yield self._order("after the others, shuffled", self._draw.sample(others, len(others)))
        yield from self._slowest_neighbour(3)
        yield from self._neighbours(batches=_FEW_TESTS // _WORKERS)
        yield from self._pairs()

    def for_pass(self) -> Iterator[Probe]:
        if (recorded := self._puzzle.recorded) and recorded.outcome.verdict == "passed":
            yield self._order("in the recorded order", recorded.before)
        yield from self._orders()
        yield from self._fewer_cpus(1)
        yield from self._hash_seeds(_SEEDS)
        if len(self._puzzle.tests) <= _FEW_TESTS:
            yield from self._pairs()

    def one_cpu(self) -> Setup:
        return replace(self._base, cpus=1 if self._lab.cpus > 1 else None)

    def _others(self) -> list[str]:
        left_out = {self._puzzle.target, *self._lab.wreckers()}
        return [test for test in self._puzzle.tests if test not in left_out]

    def _order(self, name: str, before: Sequence[str], tries: int = 1, **changes: Any) -> Probe:
        setup = replace(replace(self._given, before=tuple(before), imports=None), **changes)
        return Probe("order", setup, ", ".join([name, *setup.conditions()]), tries)

    def _orders(self) -> Iterator[Probe]:
        yield self._order("in the default order", self._puzzle.tests[: self._position])
        yield self._order("after all the others", self._others())
        yield self._order("after all the others, reversed", self._others()[::-1])
        module = self._lab.module_of(self._puzzle.target)
        if mates := [test for test in self._others() if self._lab.module_of(test) == module]:
            # Its own class comes last, or that class's fixtures would be made anew for it.
            holder = self._puzzle.target.partition("[")[0].rpartition("::")[0] + "::"
            mates.sort(key=lambda test: test.startswith(holder))
            yield self._order("after the rest of its module", mates, imports=())
        if self._lab.module_of(self._puzzle.tests[-1]) != module:
            name = "after all the others, and imported last"
            yield self._order(name, self._others(), imports=(), imports_in_turn=True)

    def _pairs(self) -> Iterator[Probe]:
        """Nothing can clean up between two tests. The nearest go first, in case the budget does not last."""
        tests = self._puzzle.tests
        for index in sorted(range(len(tests)), key=lambda index: abs(index - self._position)):
            if tests[index] != self._puzzle.target:
                yield self._order("after one other test at a time", [tests[index]], imports=(), imports_in_turn=True)

    def _fewer_cpus(self, tries: int) -> Iterator[Probe]:
        for count in (1, 2):
            if count < self._lab.cpus:
                yield Probe("cpus", replace(self._base, cpus=count), tries=tries)

    def _hash_seeds(self, count: int) -> Iterator[Probe]:
        for seed in self._seeds[:count]:
            yield Probe("hash-seed", replace(self._base, hash_seed=seed), "alone, with other hash seeds")

    def _recorded_neighbours(self) -> Iterator[Probe]:
        recorded = self._puzzle.recorded
        if recorded is None or recorded.outcome.verdict != "failed" or not recorded.beside:
            return
        yield from self._beside("beside those that overlapped it", recorded.overlapping[:_WORKERS], 2)
        whole = replace(self._given, before=recorded.before, beside=recorded.beside, imports=None)
        yield Probe("parallel", whole, "with each worker's recorded order", 2)

    def _slowest_first(self) -> list[str]:
        """Only a test that holds something for a while gets in another's way. Ranked once, so that probes recur."""
        self._ranking = self._ranking or sorted(self._others(), key=self._lab.duration_of, reverse=True)
        return self._ranking

    def _slowest_neighbour(self, tries: int) -> Iterator[Probe]:
        yield from self._beside("beside the slowest other test", self._slowest_first()[:1], tries)
        if len(rest := self._slowest_first()[1:_FEW_TESTS]) > 1:
            yield Probe("parallel", replace(self._given, beside=(tuple(rest),)), "beside a worker with the rest", tries)

    def _neighbours(self, batches: int) -> Iterator[Probe]:
        tests = self._slowest_first()[1 : 1 + batches * _WORKERS]
        for start in range(0, len(tests), _WORKERS):
            yield from self._beside("beside other tests", tests[start : start + _WORKERS], 1)

    def _beside(self, name: str, tests: Sequence[str], tries: int) -> Iterator[Probe]:
        if not tests:
            return
        setup = replace(self._given, beside=tuple((test,) for test in tests))
        longest = max(map(self._lab.duration_of, tests))
        allowance, lead_in = longest / 2 if longest > _WORTH_A_LEAD_IN else 0.0, []
        for test in self._slowest_first()[: -_LEAD_IN - 1 : -1]:
            if test not in tests and (allowance := allowance - self._lab.duration_of(test)) > 0:
                lead_in.append(test)
        if lead_in:
            yield Probe("parallel", replace(setup, before=tuple(lead_in)), name, tries)
        yield Probe("parallel", setup, name, tries)
