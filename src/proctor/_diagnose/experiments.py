"""Makes the experiments on one target and remembers them, so that none is repeated without need."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from proctor._diagnose.setup import Outcome, Setup, Symptom
from proctor._model import statistics
from proctor._model.diagnosis import Experiment, Purpose


class Stopped(Exception):
    """The budget is spent, or the user asked to stop."""


class TooSlow(Exception):
    """One run used up the share of the budget that it was allowed."""


class SetupRunner(Protocol):
    """Runs a target under a setup: on the engine, or in a simulation."""

    cpus: int
    can_limit_cpus: bool
    slots: int  # how many setups it may run side by side

    def run(self, setup: Setup, share: float = 1.0) -> Outcome:
        """Run once, within this share of the time that is left. Raises Stopped or TooSlow."""

    def run_side_by_side(self, setups: Sequence[Setup]) -> list[tuple[Setup, Outcome]]:
        """Run those of the setups that cannot disturb each other, which may be none. Raises Stopped."""

    def time_left(self) -> float: ...

    def estimate(self, setup: Setup) -> float:
        """Seconds for one run, by what has been measured."""

    def duration_of(self, test: str) -> float: ...

    def module_of(self, test: str) -> str: ...

    def modules(self) -> Sequence[str]:
        """All that a whole run may import, those with no selected test included."""

    def crashing_tests(self) -> Collection[str]:
        """Other tests that were seen to crash or hang, which may wipe the state that those before them left."""


@dataclass(frozen=True)
class Entry:
    setup: Setup
    outcome: Outcome
    name: str
    purpose: Purpose


class Experiments:
    def __init__(self, runner: SetupRunner, on_start: Callable[[str, Purpose], None] = lambda *_: None) -> None:
        self.runner = runner
        self.entries: list[Entry] = []
        self._on_start = on_start
        self._by_setup: defaultdict[Setup, list[Outcome]] = defaultdict(list)
        self._ahead: defaultdict[Setup, list[Outcome]] = defaultdict(list)  # made side by side, and not yet asked for

    def run(self, setup: Setup, purpose: Purpose, name: str = "", share: float = 1.0) -> Outcome:
        name = name or setup.describe()
        self._on_start(name, purpose)
        outcome = self._ahead[setup].pop(0) if self._ahead.get(setup) else self.runner.run(setup, share)
        self.entries.append(Entry(setup, outcome, name, purpose))
        self._by_setup[setup].append(outcome)
        return outcome

    def run_ahead(self, setups: Sequence[Setup]) -> None:
        """Say which setups are likely to be asked for next, so that they may run side by side.

        Once a setup has gone both ways, timing may have a part in that, so from then on each run is on its own.
        """
        if self.runner.slots > 1 and setups and not self._ahead.get(setups[0]):
            steady = all(len({each.verdict for each in outcomes}) == 1 for outcomes in self._by_setup.values())
            for setup, outcome in self.runner.run_side_by_side(setups[: self.runner.slots]) if steady else ():
                self._ahead[setup].append(outcome)

    def outcomes(self, setup: Setup) -> Sequence[Outcome]:
        return self._by_setup.get(setup, ())

    def top_up(self, setup: Setup, runs: int) -> Sequence[Outcome]:
        while (missing := runs - len(self.outcomes(setup))) > 0:
            self.run_ahead([setup] * missing)
            self.run(setup, "probe")
        return self.outcomes(setup)

    @contextlib.contextmanager
    def counting_afresh(self) -> Iterator[None]:
        """Within this, earlier runs are no evidence, since something has changed for good since they were made."""
        earlier, self._by_setup = self._by_setup, defaultdict(list)
        self._ahead.clear()
        try:
            yield
        finally:
            for setup, outcomes in self._by_setup.items():
                earlier[setup] += outcomes
            self._by_setup = earlier

    def tally(self, setup: Setup, symptom: Symptom) -> tuple[int, int]:
        """In how many of its runs the setup showed the symptom, and how many there were."""
        outcomes = self.outcomes(setup)
        return sum(map(symptom.shown_by, outcomes)), len(outcomes)

    def is_steady(self, symptom: Symptom) -> bool:
        """So far, each setup has shown the symptom either always or never."""
        return all(len(set(map(symptom.shown_by, outcomes))) == 1 for outcomes in self._by_setup.values())

    def noted(self, topic: str, only_alone: bool = True) -> list[Any]:
        """What the tests were seen to do, as `_agent.experiments.activity` lists it."""
        outcomes = (each.outcome for each in self.entries if each.setup.is_alone or not only_alone)
        return sorted({value for outcome in outcomes for value in outcome.notes.get(topic, ())})

    def table(self, studied: Symptom) -> list[Experiment]:
        """A row for each name and purpose."""
        rows = defaultdict(list)
        for entry in self.entries:
            rows[entry.name, entry.purpose].append(entry.outcome)
        return [_row(name, purpose, outcomes, studied) for (name, purpose), outcomes in rows.items()]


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
