"""The search for a test's cause: probe until the verdict changes, narrow down what changed it, then confirm that."""

import contextlib
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from proctor._diagnose import judging
from proctor._diagnose.experiments import Notebook, Outcome, Setup, Stopped, Symptom, TooSlow
from proctor._diagnose.narrowing import Narrowing
from proctor._diagnose.probes import Family, Probe, Probes, Puzzle
from proctor._model.diagnosis import Cause
from proctor._model.signatures import signature
from proctor._model.statistics import fisher_greater

FAILS, PASSES = Symptom("failed"), Symptom("passed")

# A search follows many leads, and looks at each one's p-value after every run; hence levels far below 5%.
_WORTH_NARROWING = 0.02
_CONFIRMED = 0.002
_PROBE_SHARE = 0.5  # of the time that is left; what a longer probe showed could not be narrowed down
_RUNS_IN_RESERVE = 25  # the last probes leave time for this many, to confirm what they find


@dataclass(frozen=True)
class Finding:
    cause: Cause
    setup: Setup  # what brings the symptom about; with no cause, where it failed most
    symptom: Symptom
    p_value: float | None = None  # None: nothing was confirmed
    smallest: bool = True
    control: Setup = field(default_factory=Setup)


class Search:
    """After `run`, the attributes say how far it got."""

    def __init__(self, puzzle: Puzzle, notebook: Notebook, seed: int) -> None:
        self.base = Setup()
        self.tried: set[Family] = set()
        self.too_slow: list[str] = []  # the probes that did not fit the budget
        self.stopped = False
        self.lasting = False  # something that outlives a run decides the verdict
        self.passes_afresh = False
        self._puzzle, self._notebook, self._lab = puzzle, notebook, notebook.lab
        self._draw = random.Random(seed)
        self._probes = Probes(puzzle, self._lab, self.base, self._draw)

    def run(self) -> Finding:
        try:
            finding = self._search() or self._search_afresh()
        except Stopped:
            finding, self.stopped = None, True
        return finding or self._without_cause()

    def _search(self) -> Finding | None:
        notebook, recorded = self._notebook, self._puzzle.recorded
        if notebook.run(self.base, "probe").verdict != "passed":
            notebook.top_up(self.base, 3)
        failed_there = recorded is not None and recorded.outcome.verdict == "failed"
        elsewhere = failed_there and not any(map(self.is_recorded_failure, notebook.outcomes(self.base)))
        if elsewhere and (finding := self._hunt(self._probes.for_failure(), self.is_recorded_failure)):
            return finding
        if self._always(FAILS):
            if finding := self._hunt(self._probes.for_pass(), PASSES.shown_by):
                return finding
            notebook.top_up(self.base, 8)
            if self._always(FAILS):
                return None
        if finding := self._hunt(self._probes.for_failure(), FAILS.shown_by):
            return finding
        if self.lasting or self.never_ran():
            return None
        while not self._ever(FAILS) and len(notebook.outcomes(self.base)) < 20:
            notebook.run(self.base, "probe")
        if self._ever(FAILS):
            notebook.top_up(self.base, 12)
            return None
        return self._hunt(self._probes.for_rare_failure(), FAILS.shown_by, thrifty=True)

    def _search_afresh(self) -> Finding | None:
        """What a test leaves in the home or temporary directory spoils all later runs, unless each has its own."""
        if not (self.lasting or self._always(FAILS)):
            return None
        fresh = Setup(fresh=True)
        if not all(PASSES.shown_by(self._notebook.run(fresh, "probe")) for _ in range(3)):
            return None
        self.passes_afresh, lasting = True, self.lasting
        self.base, self._probes, self.lasting = fresh, Probes(self._puzzle, self._lab, fresh, self._draw), False
        try:
            return self._hunt((each for each in self._probes.for_failure() if each.family == "order"), FAILS.shown_by)
        finally:
            self.base, self.lasting = Setup(), lasting

    def is_recorded_failure(self, outcome: Outcome) -> bool:
        """By its place, or by its message, since the code may have moved."""
        if self._puzzle.recorded is None or outcome.verdict != "failed":
            return False
        theirs = self._puzzle.recorded.outcome
        return outcome.kind == theirs.kind or signature(outcome.message) == signature(theirs.message)

    def never_ran(self) -> bool:
        return {entry.outcome.verdict for entry in self._notebook.entries} == {"none"}

    def _always(self, symptom: Symptom) -> bool:
        return all(map(symptom.shown_by, self._notebook.outcomes(self.base)))

    def _ever(self, symptom: Symptom) -> bool:
        return any(map(symptom.shown_by, self._notebook.outcomes(self.base)))

    def _hunt(
        self, probes: Iterable[Probe], wanted: Callable[[Outcome], bool], thrifty: bool = False
    ) -> Finding | None:
        for probe in probes:
            if probe.family != "order" and "order" in self.tried and self.never_ran():
                return None
            if thrifty and self._lab.time_left() < _RUNS_IN_RESERVE * self._lab.estimate(self.base):
                raise Stopped
            try:
                outcome = self._probe(probe, wanted)
            except TooSlow:
                self.too_slow.append(probe.name or probe.setup.describe())
                continue
            self.tried.add(probe.family)
            if outcome is None:
                continue
            symptom = self._symptom(probe.setup, outcome)
            if self._is_promising(probe, symptom) and (finding := self._follow(probe.setup, symptom)):
                return self._prefer_cpus(finding)
            if self._has_changed_for_good():
                self.lasting = True
                return None
            if thrifty and self._ever(FAILS):
                return None
        return None

    def _probe(self, probe: Probe, wanted: Callable[[Outcome], bool]) -> Outcome | None:
        if probe.setup == self.base:
            return None
        while True:
            outcomes = self._notebook.outcomes(probe.setup)
            if (found := next(filter(wanted, outcomes), None)) or len(outcomes) >= probe.tries:
                return found
            long = bool(probe.setup.before or probe.setup.beside)
            if long and self._lab.estimate(probe.setup) > _PROBE_SHARE * self._lab.time_left():
                raise TooSlow
            self._notebook.run(probe.setup, "probe", probe.name, _PROBE_SHARE if long else 1.0)

    def _symptom(self, setup: Setup, outcome: Outcome) -> Symptom:
        """Each polluter has its own way to fail a test, whereas one race has many."""
        if outcome.verdict == "passed":
            return PASSES
        by_kind = Symptom("failed", outcome.kind)
        if not self._ever(by_kind) and (self._ever(FAILS) or setup.before or setup.imports != ()):
            return by_kind
        return FAILS

    def _is_promising(self, probe: Probe, symptom: Symptom) -> bool:
        """Where the symptom comes and goes, seeing it once is no lead."""
        if self._notebook.is_steady(symptom):
            return not self._ever(symptom)
        self._notebook.top_up(self.base, 10)
        shown, runs = self._notebook.tally(self.base, symptom)
        without = (shown + 0.5) / (runs + 2)
        rates = judging.Rates(without, without + (1 - without) * (0.6 if shown else 0.3), odds=10)
        return without < 0.75 and judging.shows(self._notebook, probe.setup, symptom, rates, "probe", probe.name)

    def _follow(self, lead: Setup, symptom: Symptom) -> Finding | None:
        """First in the hope that the test is deterministic, which takes few runs; then without that hope."""
        notebook = self._notebook
        if notebook.is_steady(symptom):
            if finding := self._confirm(self._narrow(lead, symptom, judging.STEADY, True), symptom, flawless=True):
                return finding
            notebook.top_up(self.base, 3)
        if notebook.is_steady(symptom):
            notebook.top_up(lead, 2)
        if notebook.is_steady(symptom) and (
            finding := self._confirm(self._narrow(lead, symptom, judging.STEADY), symptom, flawless=True)
        ):
            return finding
        plain = fisher_greater(*notebook.tally(lead, symptom), *notebook.tally(self.base, symptom)) < _CONFIRMED
        if not plain and judging.contrast(notebook, lead, self.base, symptom, self._draw, _WORTH_NARROWING) is None:
            return None
        for odds in (50, 1000):
            narrowed = self._narrow(lead, symptom, judging.measured_rates(notebook, lead, self.base, symptom, odds))
            if (finding := self._confirm(narrowed, symptom)) or narrowed.best == lead:
                return finding
        return None

    def _narrow(self, lead: Setup, symptom: Symptom, rates: judging.Rates, hopeful: bool = False) -> Narrowing:
        def shows(setup: Setup) -> bool:
            return judging.shows(self._notebook, setup, symptom, rates, "narrow")

        return Narrowing(self._lab, self._puzzle.target, lead, self.base, shows, hopeful)

    def _confirm(self, narrowed: Narrowing, symptom: Symptom, flawless: bool = False) -> Finding | None:
        cause, control = _cause_and_control(narrowed.best, self.base, symptom)
        p_value = judging.contrast(self._notebook, narrowed.best, control, symptom, self._draw, _CONFIRMED, flawless)
        return None if p_value is None else Finding(cause, narrowed.best, symptom, p_value, narrowed.complete, control)

    def _prefer_cpus(self, finding: Finding) -> Finding:
        """Load takes CPUs away too. If one CPU does it with no load at all, that is the simpler cause."""
        one_cpu = self._probes.one_cpu()
        if finding.cause != "load" or one_cpu == self.base:
            return finding
        with contextlib.suppress(Stopped):
            if any(map(finding.symptom.shown_by, self._notebook.top_up(one_cpu, 8))):
                p_value = judging.contrast(self._notebook, one_cpu, self.base, finding.symptom, self._draw, _CONFIRMED)
                return finding if p_value is None else Finding("cpus", one_cpu, finding.symptom, p_value)
        return finding

    def _has_changed_for_good(self) -> bool:
        """The verdict changed once, alone as well, and a long streak of runs has not changed it back."""
        alone = self._notebook.outcomes(self.base)
        if alone[0].verdict == alone[-1].verdict:
            return False
        verdicts = [each.outcome.verdict for each in self._notebook.entries if each.setup.fresh == self.base.fresh]
        since = verdicts[verdicts.index(alone[-1].verdict) :]
        if len(set(since)) > 1:
            return False
        more = range(max(0, (16 if since[0] == "failed" else 60) - len(since)))
        return all(self._notebook.run(self.base, "probe").verdict == since[0] for _ in more)

    def _without_cause(self) -> Finding:
        notebook = self._notebook
        failing = [entry.setup for entry in notebook.entries if entry.outcome.verdict == "failed"]
        if not failing:
            return Finding("not-reproduced", self.base, FAILS)
        if self.lasting:
            fails_now = FAILS.shown_by(notebook.outcomes(self.base)[-1])
            return Finding("always" if fails_now else "not-reproduced", self.base, FAILS)
        if self._ever(FAILS):
            passes = any(entry.outcome.verdict == "passed" and not entry.setup.fresh for entry in notebook.entries)
            steady = self.stopped and notebook.is_steady(FAILS)
            return Finding("random" if passes and not steady else "always", self.base, FAILS)
        smallest = min(failing, key=lambda setup: len(setup.before) + len(setup.neighbours))
        return Finding("not-reproduced" if self.stopped else "random", smallest, FAILS)


def _cause_and_control(setup: Setup, base: Setup, symptom: Symptom) -> tuple[Cause, Setup]:
    """The most specific thing that a setup has, and the same setup without it."""
    if setup.beside:
        return "parallel", replace(setup, beside=())
    if setup.before or setup.imports != ():
        cause: Cause = "needs" if symptom == PASSES else "order"
        return cause, replace(setup, before=(), imports=(), imports_in_turn=False)
    if setup.load:
        return "load", replace(setup, load=0)
    if setup.cpus:
        return "cpus", replace(setup, cpus=None)
    if setup.hash_seed:
        return "hash-seed", replace(setup, hash_seed=None)
    return "random", base  # pytest-randomly's seed
