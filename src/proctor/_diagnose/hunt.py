"""`proctor hunt`: run a whole suite in several ways, and explain each test that both passes and fails."""

import contextlib
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

from msgspec.structs import replace

from proctor._config.options import Layer
from proctor._config.resolve import resolve
from proctor._diagnose import like
from proctor._diagnose.causes import BY_NAME, CAUSES
from proctor._diagnose.causes.base import Known
from proctor._diagnose.experiments import Stopped
from proctor._diagnose.explain import explain
from proctor._diagnose.hosts import JobHosts
from proctor._diagnose.running.session import Result, Session
from proctor._diagnose.running.suite import SLOWDOWN, Suite
from proctor._diagnose.selection import Choices, choose
from proctor._diagnose.setup import Condition, Outcome, Symptom, outcome_of
from proctor._diagnose.wording import listed
from proctor._model.diagnosis import Explanation, Hunt, Round
from proctor._model.errors import UsageError
from proctor._model.job import Job
from proctor._model.statistics import interval, show_rate
from proctor._model.summary import Runner
from proctor._model.text import plural, shorten
from proctor._os import shell
from proctor._os.machine import allowed_cpus, usable_cpus
from proctor._report.merge.shards import one_shard
from proctor._store.runs import load_run

_FIRST_SHUFFLES, _MORE_SHUFFLES = 3, 12
_SHORTEST_LIMIT = 10.0  # seconds that a test gets in a round, once its duration is known
_MOST_LIKELY_CULPRITS = 4


@dataclass(frozen=True)
class _Plan:
    """One run of many tests."""

    name: str  # rounds of one name share a row in the result
    orders: tuple[Sequence[str], ...]  # each worker's
    conditions: tuple[Condition, ...] = ()
    alone: bool = False  # only their own modules are imported
    is_control: bool = False  # what fails here fails from the way in which the condition is made, and is not flaky


@dataclass(frozen=True)
class _Sighting:
    plan: _Plan
    worker: int
    position: int
    outcome: Outcome

    @property
    def before(self) -> tuple[str, ...]:
        return tuple(self.plan.orders[self.worker][: self.position])


def prepare_hunt(given: Layer, args: Sequence[str], unittest: bool) -> tuple[Choices, list[str]]:
    """What to run, and the sentences to print first. Raises UsageError."""
    runner: Runner = "unittest" if unittest or "discover" in args[:1] else "pytest"
    if (run := resolve(given).like) is None:
        return choose(runner, args, given, None), []
    summary = one_shard(load_run(run))
    step = like.choose_step(summary, runner)
    runner = "unittest" if step.runner == "unittest" else runner
    imitation = like.imitate_step(summary, step, runner, args, given)
    return choose(runner, imitation.args, given, imitation), imitation.sentences[1:]


class Hunter:
    def __init__(self, session: Session, choices: Choices, hosts: JobHosts | None, say: Callable[[str], None]) -> None:
        """`hosts` run the rounds, if they are not to run here. `say` is told what is being done."""
        self._session, self._choices, self._hosts, self._say = session, choices, hosts, say
        self._draw = random.Random()
        self._passes: dict[str, _Sighting] = {}  # each test's first
        self._failures: dict[str, _Sighting] = {}
        self._failed_controls: set[tuple[str, Condition]] = set()
        self._explained: dict[str, Explanation] = {}
        self._rounds: dict[str, Round] = {}
        self._whole_runs = 0

    def run(self) -> Hunt:
        """Raises UsageError if there is no test."""
        complete, tests = False, []
        with contextlib.suppress(Stopped):
            self._suite = Suite(self._session, self._choices.selection)
            if not (tests := self._suite.tests):
                raise UsageError(self._suite.why_empty())
            for plans in self._stages():
                self._run_rounds(plans)
                self._explain_suspects()
            self._session.deadline()
            complete = True
        return self._result(len(tests), complete)

    # Rounds.

    def _stages(self) -> Iterator[list[_Plan]]:
        """What one stage finds is explained before the next begins. The first finds most of it."""
        tests, suspects = self._suite.tests, self._choices.suspects
        yield [
            _Plan("in the default order", (tests,)),
            _Plan("reversed", (tests[::-1],)),
            _Plan("each test twice", ([test for test in tests for _ in range(2)],)),
            *([_Plan(_words(suspects), (tests,), suspects)] if suspects else []),
        ]
        yield self._each_alone([test for test in self._failures if test not in self._passes])
        yield self._shuffles(_FIRST_SHUFFLES)
        cpus = usable_cpus() if allowed_cpus() else 1
        for cause in CAUSES:
            conditions = list(cause.for_a_suite(cpus, self._draw))
            controls = dict.fromkeys(each.control for each in conditions if each.control)
            yield [_Plan(each.words, (tests,), (each,), is_control=True) for each in controls]
            yield [_Plan(each.words, (tests,), (each,)) for each in conditions]
        yield [_Plan("in two workers", (tests[::2], tests[1::2]))] if len(tests) > 1 else []
        for _ in range(_MORE_SHUFFLES // _FIRST_SHUFFLES):
            yield self._shuffles(_FIRST_SHUFFLES)
        untouched = [test for test in self._passes if test not in self._failures]
        self._draw.shuffle(untouched)
        for start in range(0, len(untouched), 20):
            yield self._each_alone(untouched[start : start + 20])

    def _each_alone(self, tests: Sequence[str]) -> list[_Plan]:
        return [_Plan("one test alone", ([test],), alone=True) for test in tests]

    def _shuffles(self, count: int) -> list[_Plan]:
        """A module's tests stay together, so that its fixtures are not made over and over."""
        modules = [list(tests) for _, tests in groupby(self._suite.tests, self._suite.module_of)]

        def shuffled() -> list[str]:
            sample = self._draw.sample
            return [test for tests in sample(modules, len(modules)) for test in sample(tests, len(tests))]

        return [_Plan("shuffled", (shuffled(),)) for _ in range(count if len(self._suite.tests) > 2 else 0)]

    def _run_rounds(self, plans: Sequence[_Plan]) -> None:
        waiting = list(plans)
        while waiting:
            batch = waiting[: self._hosts.slots] if self._hosts else self._independent(waiting)
            self._say(f"running the suite {batch[0].name}" if not batch[0].alone else "running tests alone")
            results = self._execute(list(map(self._job, batch)))
            for plan, result in zip(batch, results, strict=True):
                if result:
                    self._take(plan, result)
            del waiting[: len(batch)]

    def _independent(self, plans: Sequence[_Plan]) -> list[_Plan]:
        """The first plan, and those after it that may run beside it."""

        def may_run_beside_others(plan: _Plan) -> bool:
            by_timing = len(plan.orders) > 1 or any(BY_NAME[each.cause].by_timing for each in plan.conditions)
            return not by_timing and not self._suite.settings.wipe and self._session.are_independent(plan.orders[0])

        independent, batch = next(groupby(plans, may_run_beside_others))
        return list(islice(batch, self._session.slots if independent else 1))

    def _execute(self, jobs: Sequence[Job]) -> Sequence[Result | None]:
        session = self._session
        if self._hosts is None:
            return (len(jobs) > 1 and session.execute_side_by_side(jobs)) or list(map(session.execute, jobs))
        deadline = session.deadline()
        summaries = self._hosts.run_jobs(
            [replace(job, settings=replace(job.settings, deadline=deadline)) for job in jobs]
        )
        session.runs += len(jobs)
        session.deadline()
        return [Result(summary, summary.duration) if summary else None for summary in summaries]

    def _job(self, plan: _Plan) -> Job:
        suite = self._suite
        tests = {test for order in plan.orders for test in order}
        known = {
            test: max(_SHORTEST_LIMIT, SLOWDOWN * suite.durations[test]) for test in tests & suite.durations.keys()
        }
        limits = dict.fromkeys(tests, max(_SHORTEST_LIMIT, suite.patience)) | known
        job = suite.job(plan.conditions, plan.orders, limits, crowding=1 + len(plan.conditions))
        return replace(job, modules=list(map(suite.module_of, tests))) if plan.alone else job

    def _take(self, plan: _Plan, result: Result) -> None:
        places = defaultdict(list)
        for worker, order in enumerate(plan.orders):
            for position, name in enumerate(order):
                places[name].append((worker, position))
        row = self._rounds.setdefault(plan.name, Round(name=plan.name))
        row.runs, row.duration = row.runs + 1, round(row.duration + result.duration, 3)
        self._whole_runs += not plan.alone
        for test in (each for each in result.summary.tests if each.attempts and places[each.id]):
            attempt = test.attempts[0]
            sighting = _Sighting(plan, *places[test.id].pop(0), outcome_of(attempt))
            self._note(test.id, sighting)
            row.tests += sighting.outcome.verdict != "none"
            row.failures += sighting.outcome.verdict == "failed"
            # A test that has only ever hung gets the shortest limit from now on.
            self._suite.durations.setdefault(test.id, 0.0 if attempt.verdict == "timeout" else attempt.duration)

    def _note(self, test: str, sighting: _Sighting) -> None:
        plan, verdict = sighting.plan, sighting.outcome.verdict
        if verdict == "passed":
            self._passes.setdefault(test, sighting)
        elif verdict == "failed" and plan.is_control:
            self._failed_controls.add((test, plan.conditions[0]))
        elif verdict == "failed" and not any((test, each.control) in self._failed_controls for each in plan.conditions):
            self._failures.setdefault(test, sighting)

    # Suspects.

    def _suspects(self) -> list[str]:
        return [test for test in self._failures if test in self._passes]

    def _explain_suspects(self) -> None:
        waiting = [test for test in self._suspects() if test not in self._explained]
        for test in waiting:
            self._session.deadline()
            self._say(f"explaining {test}")
            # Even shares would be too small for any, where one polluter has hundreds of victims.
            share = 1.0 if test == waiting[-1] else 0.5
            with self._session.within(self._session.time_left() * share):
                self._explained[test] = explain(self._suite, test, self._known(test), lambda *_: None)

    def _known(self, test: str) -> Known:
        failure, passing = self._failures[test], self._passes[test]
        # One polluter often has many victims.
        culprits = [tuple(each.culprits) for each in self._explained.values() if each.cause in ("order", "needs")]
        likely = [each for each in dict.fromkeys(reversed(culprits)) if test not in each][:_MOST_LIKELY_CULPRITS]
        return Known(
            Symptom("failed", failure.outcome.kind),
            failure.outcome.message,
            conditions=failure.plan.conditions,
            orders=(failure.before, passing.before),
            likely_culprits=((test,), *likely) if failure.before[-1:] == (test,) else tuple(likely),
            beside=tuple(tuple(order) for at, order in enumerate(failure.plan.orders) if at != failure.worker),
        )

    # The result.

    def _result(self, tests: int, complete: bool) -> Hunt:
        session = self._session
        findings, doubts = [], [] if complete else [f"{session.why_it_stopped()} before every round had run."]
        for test in self._suspects():
            failure, passing, found = self._failures[test], self._passes[test], self._explained.get(test)
            seen = f"It failed when the suite ran {failure.plan.name}, and passed {passing.plan.name}."
            if found and found.cause not in ("not-reproduced", "always"):
                findings.append(found)
            elif failure.plan.conditions or passing.plan.conditions or (found and found.complete):
                message = shorten(failure.outcome.message, 200)
                doubts.append(f"{test} is no finding, since that could not be confirmed. {seen} The failure: {message}")
            else:
                findings.append(_unexplained(test, seen, failure.outcome))
        doubts += self._blind_spots() if tests else []
        return Hunt(
            findings=findings,
            runs=session.runs,
            not_established=[*doubts, *session.files.remarks()],
            tests=tests,
            always_failing=[test for test in self._failures if test not in self._passes],
            rounds=list(self._rounds.values()),
            complete=complete,
            interrupted=session.engine.interrupted is not None,
            duration=round(time.monotonic() - session.started, 3),
        )

    def _blind_spots(self) -> Iterator[str]:
        if self._whole_runs:
            times, rate = plural(self._whole_runs, "time"), show_rate(interval(0, self._whole_runs)[1])
            yield f"The suite ran {times}; a test that passed each time may still fail in up to {rate} of runs."
        if untold := sorted({test for test, _ in self._failed_controls if test not in self._failures}):
            yield f"Nothing is known of other dates for {listed(untold, 'test')}: any date that is set breaks it."
        if broken := [each.id for each in self._suite.step.modules if each.verdict == "failed"]:
            yield f"Left out, as it could not be collected: {listed(broken, 'module')}."


def _unexplained(test: str, seen: str, failure: Outcome) -> Explanation:
    return Explanation(
        test=test,
        cause="not-reproduced",
        runs=0,
        reproduce=shell.join(["proctor", "why", test]),
        finding=f"{seen} The hunt ended before its cause was found.",
        failure=shorten(failure.message, 500),
        complete=False,
    )


def _words(conditions: Sequence[Condition]) -> str:
    return ", ".join(each.words for each in conditions)
