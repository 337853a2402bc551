"""The interface of a cause, and what a cause may go by when it proposes experiments."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from proctor._config.options import Layer
from proctor._diagnose.experiments import Experiments, SetupRunner
from proctor._diagnose.setup import Condition, Setup, Symptom
from proctor._model.diagnosis import CauseName


@dataclass(frozen=True)
class Known:
    """What is known of the target before the search: from a recorded run, the history, or `hunt`'s rounds."""

    failure: Symptom | None = None
    message: str = ""  # of that failure
    insisted_on: bool = False  # no other failure is to be explained, not even one that it now has alone
    conditions: tuple[Condition, ...] = ()  # in which that run differed from one here
    orders: tuple[tuple[str, ...], ...] = ()  # tests after which it has run
    likely_culprits: tuple[tuple[str, ...], ...] = ()
    beside: tuple[tuple[str, ...], ...] = ()  # what the other workers had begun by the time it ended
    overlapping: tuple[str, ...] = ()  # those that ran at the same time, the longest overlap first
    time: float = 0.0  # when it ran, in seconds since the epoch
    variables: frozenset[str] | None = None  # the names in that run's environment


@dataclass(frozen=True)
class Puzzle:
    target: str
    tests: Sequence[str]  # the selection in its default order, the target included
    known: Known = Known()
    reseeded: bool = False  # pytest-randomly seeds each test


@dataclass(frozen=True)
class Probe:
    """An experiment that may change the verdict."""

    setup: Setup
    name: str = ""  # better words for its order of tests; for one that runs alone, a name that it shares with others
    tries: int = 1

    def describe(self) -> str:
        return self.name if self.name and self.setup.is_alone else self.setup.describe(self.name)


@dataclass(frozen=True)
class Clues:
    puzzle: Puzzle
    experiments: Experiments
    start: Setup  # what each probe adds to
    draw: random.Random

    @property
    def runner(self) -> SetupRunner:
        return self.experiments.runner

    def uses(self, what: str) -> bool:
        return what in self.experiments.noted("used")

    def other_tests(self) -> list[str]:
        left_out = {self.puzzle.target, *self.runner.crashing_tests()}
        return [test for test in self.puzzle.tests if test not in left_out]

    def probes(self, conditions: Iterable[Condition], name: str = "", tries: int = 1) -> Iterable[Probe]:
        """One for each condition."""
        return (Probe(self.start.plus(condition), name, tries) for condition in conditions)


class Cause:
    """A condition says how to vary it, and by its options how to reproduce it.

    The search takes probes one at a time, so a generator can go by what its earlier ones showed.
    """

    name: ClassVar[CauseName]
    varied: ClassVar[str] = ""  # for the list of what was not tried: "fewer CPUs"
    caveat: ClassVar[str] = ""  # what is still open once it has been found
    by_timing: ClassVar[bool] = False  # it makes a failure likelier, and does not decide it
    left_over: ClassVar[bool] = False  # an earlier run leaves it, so that the experiments themselves may have

    def conditions_in(self, options: Layer) -> Iterable[Condition]:
        """Those among the options with which `--like` would imitate a run."""
        return ()

    def for_a_suite(self, cpus: int, draw: random.Random) -> Iterable[Condition]:
        """The conditions under which `hunt` runs all tests."""
        return ()

    def to_fail(self, clues: Clues) -> Iterable[Probe]:
        return ()

    def to_fail_rarely(self, clues: Clues) -> Iterable[Probe]:
        """For a failure that no cause's `to_fail` has brought out: more tries, and the less likely conditions."""
        return ()

    def to_pass(self, clues: Clues) -> Iterable[Probe]:
        """For a test that fails alone."""
        return ()
