"""The terms in which `why` experiments: a setup, its outcome, and the notebook that holds them all."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from proctor._model import statistics
from proctor._model.diagnosis import Experiment
from proctor._model.text import plural

Purpose = Literal["probe", "narrow", "confirm", "control"]


@dataclass(frozen=True)
class Setup:
    """How to run the test under study. The default is alone, with only its own module imported."""

    before: tuple[str, ...] = ()  # in its process, in this order
    beside: tuple[tuple[str, ...], ...] = ()  # each is another worker's order
    imports: tuple[str, ...] | None = ()  # modules besides those of the tests that run; None is all
    imports_in_turn: bool = False  # as `pytest A B` imports them, the test's own last; else in the suite's order
    cpus: int | tuple[int, ...] | None = None
    load: int = 0
    hash_seed: str | None = None  # None is the one seed that all other experiments share
    random_seed: int | None = None  # pytest-randomly's; None is a new one each time
    fresh: bool = False  # with an empty home and temporary directory

    @property
    def neighbours(self) -> list[str]:
        return [test for order in self.beside for test in order]

    def describe(self) -> str:
        parts = [f"after {plural(len(self.before), 'test')}"] if self.before else []
        if self.beside:
            parts.append(f"beside {plural(len(self.neighbours), 'test')}")
        parts = parts or ["alone"]
        if self.imports != ():
            parts.append(f"{'every module' if self.imports is None else plural(len(self.imports), 'module')} imported")
        return ", ".join(parts + self.conditions())

    def conditions(self) -> list[str]:
        count = len(self.cpus) if isinstance(self.cpus, tuple) else self.cpus
        return [
            *([f"on {plural(count, 'CPU')}"] if count else []),
            *([f"with {plural(self.load, 'busy process', 'busy processes')}"] if self.load else []),
            *([f"with hash seed {self.hash_seed}"] if self.hash_seed else []),
            *([f"with random seed {self.random_seed}"] if self.random_seed is not None else []),
            *(["with a fresh home"] if self.fresh else []),
        ]


@dataclass(frozen=True)
class Outcome:
    """How the test under study ended in one run. A hang or a crash has failed; a skip has no verdict."""

    verdict: Literal["passed", "failed", "none"]
    kind: str = ""  # equal for failures of one type at one place, whatever values their messages show
    message: str = ""
    duration: float = 0.0  # of the whole run


@dataclass(frozen=True)
class Symptom:
    """What a search is after: a failure, one kind of failure, or a pass of a test that fails alone."""

    verdict: Literal["passed", "failed"]
    kind: str | None = None

    def shown_by(self, outcome: Outcome) -> bool:
        return outcome.verdict == self.verdict and self.kind in (None, outcome.kind)


class Stopped(Exception):
    """The budget is spent, or the user asked to stop."""


class TooSlow(Exception):
    """One run used up the share of the budget that it was allowed."""


class Lab(Protocol):
    """Where experiments are made: on the engine, or in a simulation."""

    cpus: int

    def run(self, setup: Setup, share: float = 1.0) -> Outcome:
        """Run once, within this share of the time that is left. Raises Stopped or TooSlow."""

    def time_left(self) -> float: ...

    def estimate(self, setup: Setup) -> float:
        """Seconds for one run, by what has been measured."""

    def duration_of(self, test: str) -> float: ...

    def module_of(self, test: str) -> str: ...

    def modules(self) -> Sequence[str]:
        """All that a whole run may import, those with no selected test included."""

    def wreckers(self) -> Collection[str]:
        """Other tests that were seen to crash or hang, which wipes the state that those before them left."""


@dataclass(frozen=True)
class Entry:
    setup: Setup
    outcome: Outcome
    name: str
    purpose: Purpose


@dataclass
class Notebook:
    """Makes experiments and remembers them, so that none is repeated without need."""

    lab: Lab
    on_start: Callable[[str, Purpose], None] = lambda name, purpose: None
    entries: list[Entry] = field(default_factory=list)
    _by_setup: defaultdict[Setup, list[Outcome]] = field(default_factory=lambda: defaultdict(list))

    def run(self, setup: Setup, purpose: Purpose, name: str = "", share: float = 1.0) -> Outcome:
        name = name or setup.describe()
        self.on_start(name, purpose)
        outcome = self.lab.run(setup, share)
        self.entries.append(Entry(setup, outcome, name, purpose))
        self._by_setup[setup].append(outcome)
        return outcome

    def outcomes(self, setup: Setup) -> Sequence[Outcome]:
        return self._by_setup.get(setup, ())

    def top_up(self, setup: Setup, runs: int, purpose: Purpose = "probe") -> Sequence[Outcome]:
        while len(self.outcomes(setup)) < runs:
            self.run(setup, purpose)
        return self.outcomes(setup)

    def tally(self, setup: Setup, symptom: Symptom) -> tuple[int, int]:
        """In how many of its runs the setup showed the symptom, and how many there were."""
        outcomes = self.outcomes(setup)
        return sum(map(symptom.shown_by, outcomes)), len(outcomes)

    def is_steady(self, symptom: Symptom) -> bool:
        """So far, each setup has shown the symptom either always or never."""
        return all(len(set(map(symptom.shown_by, outcomes))) == 1 for outcomes in self._by_setup.values())

    def table(self, kind: str | None) -> list[Experiment]:
        """A row for each name and purpose. `kind` is the failure under study; None is any."""
        rows = defaultdict(list)
        for entry in self.entries:
            rows[entry.name, entry.purpose].append(entry.outcome)
        return [_row(name, purpose, outcomes, Symptom("failed", kind)) for (name, purpose), outcomes in rows.items()]


def _row(name: str, purpose: Purpose, outcomes: Sequence[Outcome], studied: Symptom) -> Experiment:
    runs = sum(outcome.verdict != "none" for outcome in outcomes)
    failures = sum(map(studied.shown_by, outcomes))
    return Experiment(
        name=name,
        purpose=purpose,
        runs=runs,
        failures=failures,
        interval=statistics.interval(failures, runs),
        other_failures=sum(outcome.verdict == "failed" for outcome in outcomes) - failures,
        no_verdict=len(outcomes) - runs,
        duration=round(sum(outcome.duration for outcome in outcomes), 3),
    )
