"""`why`'s experiments, made on the engine. Each is a scratch run of its own, and leaves no process or record."""

import math
import os
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from pathlib import Path

from msgspec.structs import replace

from proctor._diagnose.experiments import Outcome, Setup, Stopped, TooSlow
from proctor._diagnose.recall import outcome_of, telling_attempt
from proctor._engine.engine import Engine
from proctor._model.job import Job, Silent
from proctor._model.settings import Settings
from proctor._model.signatures import first_line, signature
from proctor._model.summary import Incident, Step, TestResult
from proctor._os.machine import usable_cpus
from proctor._plan.wipe import wipe

FRESH_PLACES = ("HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")

# Whatever the user's arguments and addopts say, an experiment must get as far as its last test.
_ALWAYS = ("--maxfail=0", "--continue-on-collection-errors", "--tb=short")
_SHORTEST_LIMIT = 1.5  # seconds that even the quickest test gets before it counts as hung
_SHORTEST_START_LIMIT = 15.0
_SLOWDOWN = 10  # times its longest measured duration
_LONGEST_FIRST_HANG = 30.0
_LOG_TAIL = 4000


@dataclass(frozen=True)
class Result:
    step: Step
    tests: list[TestResult]
    incidents: list[Incident]
    duration: float
    log: str  # its end, and only where no test was selected


class Laboratory:
    """Implements `Lab`. `study` must be called before the first experiment."""

    def __init__(self, engine: Engine, settings: Settings, args: Sequence[str], hash_seed: str, budget: float) -> None:
        self.cpus = usable_cpus()
        self.args = list(args)
        self.options: list[str] = []  # the arguments, less those that say where the tests are
        self.hash_seed = hash_seed
        self.starts = 0  # of pytest
        self.hang_limit = 0.0  # the longest wait after which the target was taken for hung
        self.target = ""
        self._engine = engine
        self._settings = _for_experiments(settings)
        self._end = time.monotonic() + budget - min(3.0, budget / 10) if budget else math.inf  # a stop takes time too
        self._patience = budget / 8 if budget else settings.timeout or 600.0  # with a test whose duration is unknown
        self._modules: dict[str, str] = {}
        self._root = ""
        self._durations: dict[str, float] = {}
        self._slowest: float | None = None  # of the target's attempts that ended by themselves
        self._overhead = math.inf  # of a run, besides its tests
        self._start_limit = max(_SHORTEST_START_LIMIT, budget / 3) if budget else math.inf
        self._wreckers: set[str] = set()
        self._hang_is_real = False

    def study(self, target: str, listing: Result, options: list[str], recorded: Iterable[TestResult]) -> None:
        self.target, self.options, self._root = target, options, listing.step.root
        self._modules = {test.id: test.module for test in listing.tests}
        self._overhead = listing.duration
        self._start_limit = max(_SHORTEST_START_LIMIT, _SLOWDOWN * listing.duration)
        for test in recorded:
            if test.attempts and test.attempts[0].verdict != "timeout":
                self._durations[test.id] = test.attempts[0].duration
            elif test.id == target and test.attempts:
                self._hang_is_real = True

    def run(self, setup: Setup, share: float = 1.0) -> Outcome:
        limit = self._target_limit(setup)
        if not self._hang_is_real:  # a cause may merely slow the test down, so the first hang is waited out for longer
            limit = max(limit, min(self._patience / 2, _LONGEST_FIRST_HANG))
        tests = (*setup.before, *setup.neighbours)
        modules = self.modules_of(setup)
        args = [*map(self.argument, modules or ()), *self.options] if setup.imports_in_turn else None
        job = changed(
            self.job(setup, args),
            order=[*map(list, setup.beside), [*setup.before, self.target]],
            modules=modules,
            limits={test: self._limit_of(test) for test in tests} | {self.target: limit},
        )
        result = self.execute(job, share)
        self._learn(setup, result)
        outcome = self.outcome(result)
        if outcome.kind == "timeout":
            self._hang_is_real = True
            self.hang_limit = max(self.hang_limit, _least(self._settings.timeout or 0, limit))
        return outcome

    def modules_of(self, setup: Setup) -> list[str] | None:
        """Those that it imports, the target's last; None is all."""
        if setup.imports is None:
            return None
        own = self.module_of(self.target)
        others = [*setup.imports, *map(self.module_of, (*setup.before, *setup.neighbours))]
        return [*dict.fromkeys(module for module in others if module != own), own]

    def argument(self, name: str) -> str:
        """An id or a module as a command line takes it."""
        path, separator, rest = name.partition("::")
        path = os.path.relpath(os.path.join(self._root, path))
        return ("./" if path.startswith(("-", "@")) else "") + path + separator + rest

    def job(self, setup: Setup, args: Sequence[str] | None = None) -> Job:
        """The setup's conditions, for whichever tests the arguments select."""
        private = tuple(dict.fromkeys([*self._settings.private, *(FRESH_PLACES if setup.fresh else ())]))
        workers = len(setup.beside) + 1 if setup.beside else 0
        settings = replace(self._settings, cpus=setup.cpus, load=setup.load, private=private, workers=workers)
        start_limit = _least(settings.startup_timeout, self._start_limit * self._crowding(setup))
        return Job(
            "pytest",
            [*(self.args if args is None else args), *_ALWAYS],
            replace(settings, startup_timeout=start_limit if start_limit < math.inf else 0.0),
            hash_seed=setup.hash_seed or self.hash_seed,
            random_seed=setup.random_seed,
            output="log",
            forked=not self._settings.no_fork,
        )

    def execute(self, job: Job, share: float = 1.0) -> Result:
        if self._engine.interrupted or (left := self.time_left()) <= 0:
            raise Stopped
        wipe(self._settings.wipe)
        start, deadline = time.monotonic(), left * share if left < math.inf else 0.0
        run = self._engine.open_run(command="run", console=Silent(), plan=None, deadline=deadline, keep=False)
        try:
            self.starts += 1
            step = run.execute(job)
            tests, expired = run.results.latest_tests(), run.expired
            log = _tail(run.directory / step.log) if run.directory and step.log and not tests else ""
        finally:
            summary = run.finish()
        result = Result(step, tests, summary.incidents, time.monotonic() - start, log)
        if self._engine.interrupted or (expired and share == 1):
            raise Stopped
        if expired:
            self._durations |= {test.id: test.attempts[0].duration for test in tests if test.attempts}
            raise TooSlow
        return result

    def outcome(self, result: Result) -> Outcome:
        """A module that cannot be imported has failed for each of its tests."""
        module = self.module_of(self.target)
        found = next((test for test in result.tests if test.id == self.target and test.attempts), None)
        broken = [each.message for each in result.step.modules if (each.id, each.verdict) == (module, "failed")]
        broken += [each.detail for each in result.incidents if each.subject == module and each.phase == "collect"]
        if found:
            outcome = outcome_of(telling_attempt(found))
        elif broken:
            outcome = Outcome("failed", f"import {signature(broken[0])}", first_line(broken[0]))
        else:
            reasons = [each.message for each in result.step.modules if each.id == module]
            outcome = Outcome("none", message=[*reasons, "it was never reached"][0])
        return changed(outcome, duration=result.duration)

    def _learn(self, setup: Setup, result: Result) -> None:
        attempts = {test.id: test.attempts[0] for test in result.tests if test.attempts}
        for test, attempt in attempts.items():
            self._durations[test] = attempt.duration
            if test != self.target and attempt.verdict in ("crashed", "timeout"):
                self._wreckers.add(test)
        own = attempts.get(self.target)
        if own and own.verdict in ("passed", "xfailed", "xpassed"):
            self._slowest = max(self._slowest or 0, own.duration)
        elif own and own.verdict in ("failed", "crashed") and self._slowest is not None:
            self._slowest = max(self._slowest, own.duration / _SLOWDOWN * 2)
        if own and setup == Setup():
            self._overhead = max(0.0, result.duration - own.duration)

    def _limit_of(self, test: str) -> float:
        if test in self._wreckers and test in self._durations:
            return max(_SHORTEST_LIMIT, min(self._patience, 2 * self._durations[test]))
        return max(self._patience, _SHORTEST_LIMIT, 3 * self._durations.get(test, 0))

    def _target_limit(self, setup: Setup) -> float:
        if self._slowest is None:  # it has not passed yet, and may only be slow
            first = max(self._patience, _SHORTEST_LIMIT, 3 * self._durations.get(self.target, 0))
            return max(_SHORTEST_LIMIT, self.hang_limit / 2) if self.hang_limit else first
        return _SHORTEST_LIMIT + _SLOWDOWN * self._slowest * self._crowding(setup)

    def _crowding(self, setup: Setup) -> float:
        """How many processes want each CPU."""
        cpus = len(setup.cpus) if isinstance(setup.cpus, tuple) else setup.cpus or self.cpus
        return max(1.0, (setup.load + len(setup.beside) + 1) / cpus)

    def limit_for_all(self, setup: Setup) -> float:
        """One timeout that tells the target's hang without cutting the setup's other tests short."""
        others = map(self.duration_of, (*setup.before, *setup.neighbours))
        return math.ceil(max(2 * self._target_limit(setup), 3 * max(others, default=0)))

    def time_left(self) -> float:
        return self._end - time.monotonic()

    def estimate(self, setup: Setup) -> float:
        orders = (*setup.beside, (*setup.before, self.target))
        return self._overhead + max(sum(map(self.duration_of, order)) for order in orders)

    def duration_of(self, test: str) -> float:
        return self._durations.get(test, 0.0)

    def module_of(self, test: str) -> str:
        return self._modules.get(test) or test.partition("::")[0]

    def modules(self) -> Sequence[str]:
        """pytest does not tell which modules gave no selected test, so all that are named like tests are offered."""
        found = set(self._modules.values())
        for folder, folders, files in os.walk(self._root):
            folders[:] = [name for name in folders if name[0] != "." and name not in ("node_modules", "__pycache__")]
            if "pyvenv.cfg" in files:
                folders.clear()
            names = (name for name in files if "test" in name and name.endswith(".py") and name != "conftest.py")
            found.update(os.path.relpath(os.path.join(folder, name), self._root) for name in names)
        return sorted(found)

    def wreckers(self) -> Collection[str]:
        return self._wreckers


def _for_experiments(settings: Settings) -> Settings:
    """No second tries, no gates and no shards; and no long wait for processes to leave, once the verdict is in."""
    return replace(
        settings,
        retries=0,
        min_ran=0,
        min_ran_per_module=0,
        max_skipped=None,
        forbid_skip=(),
        shard=None,
        shard_by=None,
        timings=False,
        grace=min(settings.grace, 0.5),
        shutdown_timeout=_least(settings.shutdown_timeout or 0.0, 5.0),
        env={name: value for name, value in settings.env.items() if name != "PYTHONHASHSEED"},
    )


def _least(limit: float, other: float) -> float:
    """A limit of 0 is none."""
    return min(limit or math.inf, other)


def _tail(log: Path) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL))
            return file.read().decode(errors="replace")
    except OSError:
        return ""
