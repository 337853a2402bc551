"""What `why` takes from a recorded run: the one given with --like, or else a recent one of this project."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from proctor._diagnose import like, vetting
from proctor._diagnose.experiments import Outcome
from proctor._diagnose.probes import Recollection
from proctor._model.errors import UsageError
from proctor._model.signatures import first_line, signature
from proctor._model.summary import BAD, Attempt, Step, Summary, TestResult
from proctor._store.runs import load_run, recorded_runs

_RECENT_RUNS = 5  # people rerun a failed test alone a few times before they ask why


@dataclass(frozen=True)
class Record:
    summary: Summary
    step: Step
    test: TestResult | None  # None: the run did not reach it


def outcome_of(attempt: Attempt) -> Outcome:
    if attempt.verdict in ("skipped", "not_run"):
        return Outcome("none", message=first_line(attempt.message))
    if attempt.verdict not in BAD:
        return Outcome("passed")
    message = first_line(attempt.message) or attempt.verdict
    if attempt.verdict != "failed":
        return Outcome("failed", f"{attempt.verdict} {attempt.signal or ''}".rstrip(), message)
    if not attempt.line:
        return Outcome("failed", signature(message), message)
    # pytest leaves the type out of some assertions' messages, depending on the values in them.
    error = re.match(r"[\w.]*", message.removeprefix("AssertionError").removeprefix("assert"))
    return Outcome("failed", f"{error and error[0]} {os.path.basename(attempt.file)}:{attempt.line}", message)


def telling_attempt(test: TestResult) -> Attempt:
    """The first: a retry runs in a fresh process, and so says nothing of the order."""
    return test.attempts[0]


def find_record(target: str, run: str | None) -> Record | None:
    if run is not None:
        summary = load_run(run)
        return _in_summary(summary, target) or Record(summary, like.choose_step(summary, "pytest"), None)
    found = []
    for folder in reversed(recorded_runs()[-_RECENT_RUNS:]):
        try:
            record = _in_summary(load_run(str(folder)), target)
        except UsageError:
            continue  # nobody asked for this run, so its damage is no reason to stop
        if record and record.test and like.went_badly(record.test):
            return record
        found += [record] if record else []
    return found[0] if found else None


def _in_summary(summary: Summary, target: str) -> Record | None:
    steps = {(step.name, step.round): step for step in summary.steps if step.runner == "pytest"}
    tests = [test for test in summary.tests if test.id == target and test.attempts and (test.step, test.round) in steps]
    if not tests:
        return None
    test = next(filter(like.went_badly, tests), tests[0])
    return Record(summary, steps[test.step, test.round], test)


def widened(args: Sequence[str]) -> list[str]:
    """The last run's arguments, less those that merely pointed at some tests, since a cause may lie among the others.

    What it excluded on purpose stays excluded, and several paths stay since they fix the order of imports.
    """
    groups = vetting.group_pytest_arguments(args)
    paths = sum(not group[0].startswith("-") for group in groups)
    kept = [group for group in groups if group[0] != "-k" and (group[0].startswith("-") or paths > 1)]
    return [word for group in kept for word in group]


def recollect(record: Record, known: Sequence[str]) -> Recollection | None:
    """The test's place in the record, among the tests that are `known` here."""
    if record.test is None:
        return None
    here, own = set(known) - {record.test.id}, telling_attempt(record.test)
    before: tuple[str, ...] = ()
    beside, overlaps = [], {}
    for order in like.worker_orders(like.tests_of(record.summary, record.step, record.test.id)):
        begun = [test for test in order if test.attempts and test.id in here]
        if position := next((number for number, test in enumerate(order, 1) if test is record.test), 0):
            before = tuple(test.id for test in order[: position - 1] if test.id in here)
            continue
        begun = [test for test in begun if test.attempts[0].start <= own.start + own.duration]
        beside += [tuple(test.id for test in begun)] if begun else []
        for test in begun:
            other = test.attempts[0]
            overlaps[test.id] = min(other.start + other.duration, own.start + own.duration) - max(
                other.start, own.start
            )
    overlapping = sorted((test for test in overlaps if overlaps[test] >= 0), key=lambda test: -overlaps[test])
    return Recollection(outcome_of(own), before, tuple(beside[:64]), tuple(overlapping), record.step.random_seed)
