"""What `why` knows before it begins: from the run given with --like, else from a recent one, else from the history."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from proctor._diagnose import like
from proctor._diagnose.causes.base import Known
from proctor._diagnose.safe_arguments import group_pytest_arguments
from proctor._diagnose.setup import Symptom, outcome_of
from proctor._history.local import latest_failure
from proctor._model.errors import UsageError
from proctor._model.signatures import first_line, signature
from proctor._model.summary import Attempt, Runner, Step, Summary, TestResult
from proctor._report.merge.shards import one_shard
from proctor._store.runs import load_run, recorded_runs

_RECENT_RUNS = 5  # people rerun a failed test alone a few times before they ask why
_MOST_WORKERS = 64


@dataclass(frozen=True)
class Record:
    summary: Summary
    step: Step
    test: TestResult | None  # None: the run did not reach it

    @property
    def attempt(self) -> Attempt | None:
        """The first: a retry runs in a fresh process, and so says nothing of the order."""
        return self.test.attempts[0] if self.test else None

    @property
    def tests(self) -> list[TestResult]:
        return like.tests_of(self.summary, self.step)


def find_record(target: str, run: str | None, runner: Runner) -> Record | None:
    if run is not None:
        summary = one_shard(load_run(run), target)
        return _in_summary(summary, target, runner) or Record(summary, like.choose_step(summary, runner), None)
    found = []
    for folder in reversed(recorded_runs()[-_RECENT_RUNS:]):
        try:
            record = _in_summary(one_shard(load_run(str(folder)), target), target, runner)
        except UsageError:
            continue  # nobody asked for this run, so its damage is no reason to stop
        if record and record.test and like.went_badly(record.test):
            return record
        found += [record] if record else []
    return found[0] if found else None


def _in_summary(summary: Summary, target: str, runner: Runner) -> Record | None:
    steps = {(step.name, step.round): step for step in summary.steps if step.runner == runner}
    tests = [test for test in summary.tests if test.id == target and test.attempts and (test.step, test.round) in steps]
    if not tests:
        return None
    test = next(filter(like.went_badly, tests), tests[0])
    return Record(summary, steps[test.step, test.round], test)


def widened(args: Sequence[str], runner: Runner) -> list[str]:
    """The last run's arguments, less those that merely pointed at some tests, since a cause may lie among the others.

    What it excluded on purpose stays excluded, and several paths stay since they fix the order of imports.
    """
    if runner == "unittest":
        return list(args) if "discover" in args[:1] else []
    groups = group_pytest_arguments(args)
    paths = sum(not group[0].startswith("-") for group in groups)
    kept = [group for group in groups if group[0] != "-k" and (group[0].startswith("-") or paths > 1)]
    return [word for group in kept for word in group]


def known_from(record: Record | None, target: str, tests_here: Sequence[str], root: str) -> Known:
    """The failure, and the target's place in the run. `root` is where the ids begin here."""
    if record is None or (own := record.attempt) is None:
        return _from_the_history(target)
    outcome = outcome_of(own)
    shape = signature(outcome.message) if _may_have_moved(record.summary, os.path.join(root, own.file)) else None
    failed = outcome.verdict == "failed"
    here = set(tests_here) - {target}
    before: tuple[str, ...] = ()
    beside, overlaps = [], dict[str, float]()
    for order in like.worker_orders(record.tests):
        if position := next((number for number, test in enumerate(order, 1) if test is record.test), 0):
            before = tuple(test.id for test in order[: position - 1] if test.id in here)
            continue
        attempts = {test.id: test.attempts[0] for test in order if test.attempts and test.id in here}
        begun = {test: each for test, each in attempts.items() if each.start <= own.start + own.duration}
        beside += [tuple(begun)] if begun else []
        overlaps |= {test: _overlap(each, own) for test, each in begun.items()}
    known = Known(Symptom("failed", outcome.kind, shape), outcome.message) if failed else _from_the_history(target)
    return Known(
        known.failure,
        known.message,
        orders=(before,),
        beside=tuple(beside[:_MOST_WORKERS]) if failed else (),
        overlapping=tuple(sorted((test for test in overlaps if overlaps[test] >= 0), key=lambda test: -overlaps[test])),
        time=record.summary.started + own.start if failed else 0.0,
        variables=frozenset(record.summary.machine.variables) or None,
    )


def _from_the_history(target: str) -> Known:
    """It keeps a failure's message, and not its place."""
    message = first_line(latest_failure(target))
    return Known(Symptom("failed", shape=signature(message)), message) if message else Known()


def _may_have_moved(summary: Summary, file: str) -> bool:
    """Whether the line that failed may now have another number."""
    try:
        return summary.cwd != os.getcwd() or os.path.getmtime(file) > summary.started
    except OSError:
        return True


def _overlap(one: Attempt, other: Attempt) -> float:
    return min(one.start + one.duration, other.start + other.duration) - max(one.start, other.start)
