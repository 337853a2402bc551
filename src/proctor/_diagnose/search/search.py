"""The search for a test's cause: probe until the verdict changes, narrow down what changed it, then confirm that."""

import contextlib
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from proctor._diagnose.causes import BY_NAME, CAUSES
from proctor._diagnose.causes.base import Cause, Clues, Probe, Puzzle
from proctor._diagnose.causes.cpus import on_cpus
from proctor._diagnose.experiments import Experiments, Stopped, TooSlow
from proctor._diagnose.search import evidence
from proctor._diagnose.search.narrowing import Narrowing
from proctor._diagnose.setup import FAILS, PASSES, Outcome, Setup, Symptom
from proctor._model.diagnosis import CauseName
from proctor._model.statistics import fisher_greater

# A search follows many leads, and looks at each one's p-value after every run; hence levels far below 5%.
_WORTH_NARROWING = 0.01
_CONFIRMED = 0.002
_PROBE_SHARE = 0.5  # of the time that is left; what a longer probe showed could not be narrowed down
_RUNS_IN_RESERVE = 25  # the last probes leave time for this many, to confirm what they find

_Stage = Callable[[Cause, Clues], Iterable[Probe]]


@dataclass(frozen=True)
class Finding:
    cause: CauseName
    setup: Setup  # what brings the symptom about; with no cause, where it failed
    symptom: Symptom = FAILS
    control: Setup = field(default_factory=Setup)  # the same without the cause
    p_value: float | None = None  # None: nothing was confirmed
    counts: tuple[tuple[int, int], tuple[int, int]] = ((0, 0), (0, 0))  # the tallies of the setup and of the control
    smallest: bool = True
    left_by: tuple[str, ...] = ()  # the tests that leave such a file behind


class Search:
    """After `run`, the attributes say how far it got."""

    def __init__(self, puzzle: Puzzle, experiments: Experiments, seed: int) -> None:
        self.base = Setup()  # what every setup is held against
        self.failure = puzzle.known.failure or FAILS  # the one under study
        self.tried: set[CauseName] = set()
        self.too_slow: list[str] = []  # the probes that did not fit the budget
        self.stopped = False
        self.changed_for_good = False  # something that outlasts a run has decided the verdict, and was not found
        self._puzzle, self._experiments, self._runner = puzzle, experiments, experiments.runner
        self._draw = random.Random(seed)
        self._start = self.base.plus(*puzzle.known.conditions)
        self._leftovers_tried = False

    def run(self) -> Finding:
        finding = None
        try:
            finding = self._search()
            if finding and finding.symptom == PASSES and BY_NAME[finding.cause].left_over:
                finding = self._search_behind(finding)
            if finding and finding.cause in ("load", "threads"):
                finding = self._prefer_cpus(finding)
        except Stopped:
            self.stopped = finding is None
        return finding or self._without_cause()

    def never_ran(self) -> bool:
        return {entry.outcome.verdict for entry in self._experiments.entries} == {"none"}

    # The stages.

    def _search(self) -> Finding | None:
        experiments = self._experiments
        if experiments.run(self.base, "probe").verdict != "passed":
            experiments.top_up(self.base, 3)
        if self._always(FAILS) and not self._ever(self.failure):  # alone it fails, but not in the known way
            if (finding := self._make_it_fail()) or self._puzzle.known.insisted_on:
                return finding
            self.failure = FAILS
        if self._always(FAILS):
            if finding := self._make_it_pass():
                return finding
            experiments.top_up(self.base, 8)
            if self._always(FAILS):
                return None
        if (finding := self._make_it_fail()) or self.changed_for_good or self.never_ran():
            return finding
        while not self._ever(self.failure) and len(experiments.outcomes(self.base)) < 20:
            experiments.top_up(self.base, len(experiments.outcomes(self.base)) + self._runner.slots)
        if self._ever(self.failure):
            experiments.top_up(self.base, 12)
            return self._try_cause("seed", self.failure)  # it may only now have turned out to be a matter of chance
        rare = self._probes(lambda cause, clues: cause.to_fail_rarely(clues), self._start)
        return self._try(rare, self.failure, last_resort=True)

    def _make_it_fail(self) -> Finding | None:
        if self._start != self.base:
            if finding := self._try([Probe(self._start, tries=2)], self.failure):
                return finding
            if self._always(FAILS, self._start) and not self._ever(FAILS):  # another failure, which would hide this one
                self._start = self.base
                singly = [Probe(self.base.plus(each)) for each in self._puzzle.known.conditions]
                if finding := self._try(singly, self.failure):
                    return finding
        return self._try(self._probes(lambda cause, clues: cause.to_fail(clues), self._start), self.failure)

    def _make_it_pass(self) -> Finding | None:
        self._leftovers_tried = True
        probes = self._probes(lambda cause, clues: cause.to_pass(clues), self.base)
        return self._try([Probe(self._start)], PASSES) or self._try(probes, PASSES)

    def _try_cause(self, name: CauseName, wanted: Symptom) -> Finding | None:
        probes = self._probes(lambda cause, clues: cause.to_fail(clues), self._start, [BY_NAME[name]])
        return self._try(probes, wanted)

    def _may_leave_something(self) -> bool:
        noted = self._experiments.noted
        return bool(noted("port") or noted("elsewhere", only_alone=False) or "child" in noted("used", only_alone=False))

    def _find_leftover(self) -> Finding | None:
        """An experiment may have left a port in use, or a file outside the project, that fails all later ones."""
        if self._leftovers_tried:
            return None
        with self._experiments.counting_afresh():
            if not all(FAILS.shown_by(self._experiments.run(self.base, "probe")) for _ in range(3)):
                return None
            self._leftovers_tried = True
            causes = [cause for cause in CAUSES if cause.left_over]
            return self._try(self._probes(lambda cause, clues: cause.to_pass(clues), self.base, causes), PASSES)

    def _search_behind(self, leftover: Finding) -> Finding | None:
        """With the leftover out of the way, look for the test that leaves it, or for the failure that it was hiding."""
        is_the_failure, was_there = self._ever(self.failure), FAILS.shown_by(self._experiments.entries[0].outcome)
        self.base, self._start = leftover.setup, self._start.plus(*leftover.setup.conditions)
        with self._experiments.counting_afresh():
            self._experiments.run(self.base, "probe")
            if not is_the_failure:
                return self._make_it_fail()
            finding = self._try_cause("order", self.failure)
        if finding and was_there:
            return replace(leftover, left_by=finding.setup.before)
        return finding or leftover

    def _prefer_cpus(self, finding: Finding) -> Finding:
        """If one CPU does it with nothing else changed, that is the simpler cause."""
        one_cpu, symptom = self.base.plus(on_cpus(1)), finding.symptom
        with contextlib.suppress(Stopped):
            if (
                self._runner.cpus > 1
                and self._runner.can_limit_cpus
                and any(map(symptom.shown_by, self._experiments.top_up(one_cpu, 8)))
            ):
                return self._confirm(one_cpu, symptom) or finding
        return finding

    # Probing.

    def _probes(self, stage: _Stage, start: Setup, causes: Iterable[Cause] = CAUSES) -> Iterator[Probe]:
        clues = Clues(self._puzzle, self._experiments, start, self._draw)
        for cause in causes:
            probes = iter(stage(cause, clues))
            while batch := list(islice(probes, self._runner.slots)):
                self._experiments.run_ahead(
                    [each.setup for each in batch if not self._experiments.outcomes(each.setup)]
                )
                yield from batch
            self.tried.add(cause.name)
            if cause.name == "order" and self.never_ran():
                return

    def _try(self, probes: Iterable[Probe], wanted: Symptom, last_resort: bool = False) -> Finding | None:
        for probe in probes:
            if last_resort and self._runner.time_left() < _RUNS_IN_RESERVE * self._runner.estimate(self.base):
                raise Stopped
            outcome = self._probe(probe, wanted)
            has_failed = any(map(FAILS.shown_by, self._experiments.outcomes(probe.setup)))
            if has_failed and self._may_leave_something() and (finding := self._find_leftover()):
                return finding
            if outcome is None:
                continue
            symptom = self._symptom(probe.setup, outcome, wanted)
            if self._is_promising(probe, symptom) and (finding := self._follow(probe.setup, symptom)):
                return finding
            if self._has_changed_for_good():
                finding = self._find_leftover()
                self.changed_for_good = finding is None
                return finding
            if last_resort and self._ever(wanted):
                return None
        return None

    def _probe(self, probe: Probe, wanted: Symptom) -> Outcome | None:
        """The first outcome that is wanted, within the probe's tries."""
        share = _PROBE_SHARE if probe.setup.before or probe.setup.beside else 1.0
        while probe.setup != self.base:
            outcomes = self._experiments.outcomes(probe.setup)
            if (found := next(filter(wanted.shown_by, outcomes), None)) or len(outcomes) >= probe.tries:
                return found
            try:
                if share < 1 and self._runner.estimate(probe.setup) > share * self._runner.time_left():
                    raise TooSlow
                self._experiments.run(probe.setup, "probe", probe.describe(), share)
            except TooSlow:
                self.too_slow.append(probe.describe())
                break
        return None

    def _symptom(self, setup: Setup, outcome: Outcome, wanted: Symptom) -> Symptom:
        """Where any failure will do: each polluter has its own way to fail a test, whereas one race has many."""
        by_kind = Symptom("failed", outcome.kind)
        is_distinct = not self._ever(by_kind) and (self._ever(FAILS) or not setup.is_alone)
        return by_kind if wanted == FAILS and is_distinct else wanted

    def _is_promising(self, probe: Probe, symptom: Symptom) -> bool:
        """Where the symptom comes and goes, seeing it once is no lead."""
        if self._experiments.is_steady(symptom):
            controls = [probe.setup.plus(each.control) for each in probe.setup.conditions if each.control]
            return not any(self._experiments.tally(each, symptom)[0] for each in (self.base, *controls))
        self._experiments.top_up(self.base, 10)
        shown, runs = self._experiments.tally(self.base, symptom)
        without = (shown + 0.5) / (runs + 2)
        if self._is_decisive(probe.setup):
            rates = evidence.Rates(min(without, 0.5), 0.99, odds=10)
        elif without < 0.75:
            rates = evidence.Rates(without, without + (1 - without) * (0.6 if shown else 0.3), odds=10)
        else:
            return False
        return evidence.shows(self._experiments, probe.setup, symptom, rates, "probe", probe.describe())

    def _is_decisive(self, setup: Setup) -> bool:
        """A seed, a date or a time zone that the search thought up either decides the verdict, or plays no part."""
        added = [each for each in setup.conditions if each not in self._start.conditions]
        return setup.is_alone and bool(added) and not any(BY_NAME[each.cause].by_timing for each in added)

    # From a lead to a finding.

    def _follow(self, lead: Setup, symptom: Symptom) -> Finding | None:
        """First on the assumption that the test is deterministic, which takes few runs; then without it."""
        experiments = self._experiments
        if experiments.is_steady(symptom):
            if finding := self._narrow_and_confirm(lead, symptom, evidence.STEADY, quick=True):
                return finding
            experiments.top_up(self.base, 3)
        if experiments.is_steady(symptom):
            experiments.top_up(lead, 2)
        if experiments.is_steady(symptom):
            if finding := self._narrow_and_confirm(lead, symptom, evidence.STEADY):
                return finding
            if experiments.is_steady(symptom):  # its control showed the symptom too
                return None
        if lead.is_alone and len(lead.conditions) == len(self.base.conditions) + 1:  # there is nothing to narrow
            return self._confirm(lead, symptom)
        plain = fisher_greater(*experiments.tally(lead, symptom), *experiments.tally(self.base, symptom)) < _CONFIRMED
        # If the first narrowing leads nowhere, a more careful one is made, but only of a lead that has held up.
        for level, odds in ((None if plain else _WORTH_NARROWING, 50), (_CONFIRMED, 1000)):
            if level and evidence.contrast(experiments, lead, self.base, symptom, self._draw, level) is None:
                return None
            rates = evidence.measured_rates(experiments, lead, self.base, symptom, odds)
            if finding := self._narrow_and_confirm(lead, symptom, rates):
                return finding
        return None

    def _narrow_and_confirm(
        self, lead: Setup, symptom: Symptom, rates: evidence.Rates, quick: bool = False
    ) -> Finding | None:
        def shows(setup: Setup) -> bool:
            return evidence.shows(self._experiments, setup, symptom, rates, "narrow")

        narrowed = Narrowing(self._runner, self._puzzle.target, lead, self.base, shows, quick)
        finding = self._confirm(narrowed.best, symptom, flawless=rates is evidence.STEADY)
        return finding and replace(finding, smallest=narrowed.complete)

    def _confirm(self, setup: Setup, symptom: Symptom, flawless: bool = False) -> Finding | None:
        experiments = self._experiments
        cause, control = self._cause_and_control(setup, symptom)
        demand: evidence.Demand = "flawless" if flawless else "every time" if self._is_decisive(setup) else "more often"
        p_value = evidence.contrast(experiments, setup, control, symptom, self._draw, _CONFIRMED, demand)
        counts = experiments.tally(setup, symptom), experiments.tally(control, symptom)
        return None if p_value is None else Finding(cause, setup, symptom, control, p_value, counts)

    def _cause_and_control(self, setup: Setup, symptom: Symptom) -> tuple[CauseName, Setup]:
        """The most specific thing that a setup has, and the same setup without it."""
        if setup.beside:
            return "parallel", replace(setup, beside=())
        if symptom == PASSES and not setup.is_alone:
            return "needs", setup.alone()
        if set(setup.before) == {self._puzzle.target} and setup.imports == ():
            return "repeat", setup.alone()
        if not setup.is_alone:
            return "order", setup.alone()
        condition = [each for each in setup.conditions if each not in self.base.conditions][-1]
        return condition.cause, setup.plus(condition.control) if condition.control else setup.minus(condition)

    # Without a finding.

    def _always(self, symptom: Symptom, setup: Setup | None = None) -> bool:
        return all(map(symptom.shown_by, self._experiments.outcomes(setup or self.base)))

    def _ever(self, symptom: Symptom) -> bool:
        return any(map(symptom.shown_by, self._experiments.outcomes(self.base)))

    def _has_changed_for_good(self) -> bool:
        """The verdict changed once, alone as well, and a long streak of runs has not changed it back."""
        alone = self._experiments.outcomes(self.base)
        if alone[0].verdict == alone[-1].verdict:
            return False
        verdicts = [each.outcome.verdict for each in self._experiments.entries]
        since = verdicts[verdicts.index(alone[-1].verdict) :]
        if len(set(since)) > 1:
            return False
        more = range(max(0, (16 if since[0] == "failed" else 60) - len(since)))
        return all(self._experiments.run(self.base, "probe").verdict == since[0] for _ in more)

    def _without_cause(self) -> Finding:
        experiments, failure = self._experiments, self.failure
        failing = [
            each.setup for each in experiments.entries if failure.shown_by(each.outcome) and each.purpose != "look"
        ]
        if self.changed_for_good:
            fails_now = failure.shown_by(experiments.outcomes(self.base)[-1])
            return Finding("always" if fails_now else "not-reproduced", self.base, failure)
        if self._ever(failure):
            passes = any(PASSES.shown_by(each.outcome) for each in experiments.entries)
            is_steady = self.stopped and experiments.is_steady(FAILS)
            return Finding("random" if passes and not is_steady else "always", self.base, failure)
        smallest = min(failing, key=lambda each: len(each.before) + len(each.other_workers_tests), default=self.base)
        by_chance = failing and not self.stopped and not experiments.is_steady(failure)
        return Finding("random" if by_chance else "not-reproduced", smallest, failure)
