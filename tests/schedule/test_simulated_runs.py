"""Thousands of seeded runs of the scheduler, with messages that cross and deaths at every point."""

import pytest
from simulation import Simulation
from support import thorough

RUNS_A_CASE = 500


def faults_of(run):
    if not run.run():
        yield "the run does not end"
    yield from run.faults
    yield from wrong_attempts(run)
    yield from wrong_processes(run)


def wrong_attempts(run):
    ids = [test.id for test in run.selected]
    if len(ids) != len(set(ids)):
        yield "a test is selected twice"
    is_complete = not run.gave_up and not (run.rules.maxfail and run.scheduler.halted)
    for test in run.suite:
        outcomes = run.outcomes[test.id]
        if set(outcomes[:-1]) - {"retry"}:
            yield f"{test.id} ran again after its verdict: {outcomes}"
        is_excused = test.module in run.lost_modules or test.id in run.skipped
        if is_complete and not is_excused and outcomes[-1:] in ([], ["retry"]):
            yield f"{test.id} has no verdict: {outcomes}"
    for test in run.selected:
        if test.id in run.skipped and test.gpus <= len(run.gpus) and test.module not in run.lost_modules:
            yield f"{test.id} was left out without a reason"


def wrong_processes(run):
    for process in run.all_processes:
        tests, numbers = process.ran, [test.number for test in process.ran]
        if len(tests) > 1 and (run.settings.isolate == "test" or any(test.options.isolate for test in tests)):
            yield "an isolated test shared its process"
        if run.settings.isolate == "module" and len({test.module for test in tests}) > 1:
            yield "an isolated module shared its process"
        if (run.order == "strict" or run.rules.serial) and numbers != sorted(numbers):
            yield "a process did not keep the order"
    if run.rules.dist == "loadgroup" and not run.rules.isolated and not run.had_deaths:
        for group in "ab":
            sharing = [each for each in run.all_processes if each.assignment.purpose == "suite"]
            plain = [each for each in sharing if not each.assignment.gpus]
            if sum(any(test.collected.group == group for test in each.ran) for each in plain) > 1:
                yield f"the group {group} was split"


@pytest.mark.parametrize("first", [*range(0, 2000, RUNS_A_CASE), *map(thorough, range(2000, 20_000, RUNS_A_CASE))])
def test_each_test_runs_once_and_locks_hold_and_the_run_ends(first):
    found = {
        seed: faults for seed in range(first, first + RUNS_A_CASE) if (faults := list(faults_of(Simulation(seed))))
    }
    assert not found
