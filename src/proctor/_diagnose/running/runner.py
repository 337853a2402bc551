"""Runs one target under each setup that the search asks for, with time limits that follow what has been measured."""

import dataclasses
import math
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from proctor._diagnose.causes import BY_NAME
from proctor._diagnose.experiments import TooSlow
from proctor._diagnose.running.session import Result
from proctor._diagnose.running.suite import SLOWDOWN, Suite
from proctor._diagnose.setup import Outcome, Setup, outcome_of
from proctor._model.job import Job
from proctor._model.secrets import SECRET_NAME
from proctor._model.signatures import first_line, signature
from proctor._os.machine import allowed_cpus, usable_cpus

SHORTEST_LIMIT = 1.5  # seconds that even the quickest test gets before it counts as hung
_LONGEST_FIRST_HANG = 30.0
_WORTH_A_SUPERVISOR = 0.5  # seconds: a shorter run is over before one beside it would have started


class TargetRunner:
    """Implements `SetupRunner`."""

    def __init__(self, suite: Suite, target: str, known_to_hang: bool) -> None:
        self.cpus = usable_cpus()
        self.can_limit_cpus = bool(allowed_cpus())
        self.slots = suite.session.slots
        self.hang_limit = 0.0  # the longest wait after which the target was taken for hung
        self.suite, self.target = suite, target
        self._session = suite.session
        self._slowest: float | None = None  # of the target's attempts that ended by themselves
        self._overhead = suite.listing.duration  # of a run, besides its tests
        self._crashing: set[str] = set()
        self._hang_is_real = known_to_hang

    def run(self, setup: Setup, share: float = 1.0) -> Outcome:
        job = self.job(setup)
        result = self._session.execute(job, [path for each in setup.conditions for path in each.hidden], share)
        self._learn(setup, result)
        if result.expired:
            raise TooSlow
        outcome = self.outcome(result)
        if outcome.kind == "timeout":
            self._hang_is_real = True
            limit = job.limits[self._session.real_id(self.target)]
            self.hang_limit = max(self.hang_limit, min(job.settings.timeout or math.inf, limit))
        return outcome

    def run_side_by_side(self, setups: Sequence[Setup]) -> list[tuple[Setup, Outcome]]:
        setups = list(filter(self._is_independent, setups))
        if len(setups) < 2 or max(map(self.estimate, setups)) < _WORTH_A_SUPERVISOR:
            return []
        results = self._session.execute_side_by_side(list(map(self.job, setups))) or []
        outcomes = zip(setups, map(self.outcome, results), strict=False)
        return [(setup, outcome) for setup, outcome in outcomes if outcome.kind != "timeout"]

    def _is_independent(self, setup: Setup) -> bool:
        causes = (BY_NAME[each.cause] for each in setup.conditions)
        if setup.beside or self.suite.settings.wipe or any(each.by_timing or each.left_over for each in causes):
            return False
        return self._session.are_independent([*setup.before, self.target])

    def job(self, setup: Setup) -> Job:
        limit = self._target_limit(setup)
        if not self._hang_is_real:  # a cause may merely slow the test down, so the first hang is waited out for longer
            limit = max(limit, min(self.suite.patience / 2, _LONGEST_FIRST_HANG))
        limits = {test: self._limit_of(test) for test in (*setup.before, *setup.other_workers_tests)}
        modules = self.modules_of(setup)
        args = self.suite.naming(modules or ()) if setup.imports_in_turn and self.suite.runner == "pytest" else None
        order = [*setup.beside, (*setup.before, self.target)]
        job = self.suite.job(setup.conditions, order, limits | {self.target: limit}, args, self._crowding(setup))
        if "state" in job.experiment:
            files = self._session.files.agent_options() | {"private": job.settings.private}
            victim = self._session.real_id(self.target)
            more = {"files": files, "victim": victim, "secret_name": SECRET_NAME.pattern}
            job = replace(job, experiment=job.experiment | {"state": job.experiment["state"] | more})
        return replace(job, modules=modules)

    def modules_of(self, setup: Setup) -> list[str] | None:
        """Those that it imports, the target's last; None is all."""
        if setup.imports is None:
            return None
        own = self.module_of(self.target)
        others = [*setup.imports, *map(self.module_of, (*setup.before, *setup.other_workers_tests))]
        return [*dict.fromkeys(module for module in others if module != own), own]

    def outcome(self, result: Result) -> Outcome:
        """A module that cannot be imported has failed for each of its tests."""
        module, summary = self.module_of(self.target), result.summary
        modules = [each for step in summary.steps for each in step.modules if each.id == module]
        own = [outcome_of(test.attempts[0]) for test in summary.tests if test.id == self.target and test.attempts]
        broken = [each.message for each in modules if each.verdict == "failed"]
        broken += [each.detail for each in summary.incidents if each.subject == module and each.phase == "collect"]
        if own:
            outcome = own[-1]
        elif broken:
            outcome = Outcome("failed", f"import {signature(broken[0])}", first_line(broken[0]))
        else:
            outcome = Outcome("none", message=modules[0].message if modules else "it was never reached")
        return dataclasses.replace(outcome, duration=result.duration, earlier=tuple(own[:-1]), notes=result.notes)

    def _learn(self, setup: Setup, result: Result) -> None:
        attempts = {test.id: test.attempts[0] for test in result.summary.tests if test.attempts}
        for test, attempt in attempts.items():
            self.suite.durations[test] = attempt.duration
            if test != self.target and attempt.verdict in ("crashed", "timeout"):
                self._crashing.add(test)
        own = attempts.get(self.target)
        if own and own.verdict in ("passed", "xfailed", "xpassed"):
            self._slowest = max(self._slowest or 0, own.duration)
        elif own and own.verdict in ("failed", "crashed") and self._slowest is not None:
            self._slowest = max(self._slowest, own.duration / SLOWDOWN * 2)
        if own and setup == Setup():
            self._overhead = max(0.0, result.duration - own.duration)

    # Time limits.

    def _limit_of(self, test: str) -> float:
        if test in self._crashing:
            return max(SHORTEST_LIMIT, min(self.suite.patience, 2 * self.duration_of(test)))
        return max(self.suite.patience, SHORTEST_LIMIT, 3 * self.duration_of(test))

    def _target_limit(self, setup: Setup) -> float:
        if self._slowest is not None:
            return SHORTEST_LIMIT + SLOWDOWN * self._slowest * self._crowding(setup)
        # It has not passed yet, and may only be slow.
        return max(SHORTEST_LIMIT, self.hang_limit / 2) if self.hang_limit else self._limit_of(self.target)

    def _crowding(self, setup: Setup) -> float:
        """How many processes want each CPU."""
        settings = self.suite.settings_under(setup.conditions)
        cpus = len(settings.cpus) if isinstance(settings.cpus, tuple) else settings.cpus or self.cpus
        return max(1.0, (settings.load + len(setup.beside) + 1) / cpus)

    def limit_for_all(self, setup: Setup) -> float:
        """One timeout that tells the target's hang without cutting the setup's other tests short."""
        others = map(self.duration_of, (*setup.before, *setup.other_workers_tests))
        return math.ceil(max(2 * self._target_limit(setup), 3 * max(others, default=0)))

    # What the search may ask.

    def time_left(self) -> float:
        return self._session.time_left()

    def estimate(self, setup: Setup) -> float:
        orders = (*setup.beside, (*setup.before, self.target))
        return self._overhead + max(sum(map(self.duration_of, order)) for order in orders)

    def duration_of(self, test: str) -> float:
        return self.suite.durations.get(test, 0.0)

    def module_of(self, test: str) -> str:
        return self.suite.module_of(test)

    def modules(self) -> Sequence[str]:
        return self.suite.modules()

    def crashing_tests(self) -> Collection[str]:
        return self._crashing
