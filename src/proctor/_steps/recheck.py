"""`--recheck`: each bad test once more, alone. It informs, and changes no verdict."""

import contextlib
import dataclasses
import tempfile
from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from proctor._engine.engine import Engine
from proctor._engine.job import Job, Silent
from proctor._engine.run import Run
from proctor._model import events
from proctor._model.errors import UsageError
from proctor._model.summary import BAD, TestResult, Verdict
from proctor._model.text import plural
from proctor._report.console import Terminal
from proctor._steps.agenda import time_left

_WAIT_FOR_A_PERSON = ("--pdb", "--trace")


def recheck(engine: Engine, run: Run, jobs: Mapping[str | None, Job], deadline: float, terminal: Terminal) -> None:
    """`jobs` has the steps that ask for it, by name. A test that was bad in several rounds runs once."""
    places = defaultdict(list)
    for index, test in enumerate(run.ledger.tests):
        if test.verdict in BAD and test.step in jobs:
            places[test.step, test.id].append(index)
    if not places:
        return
    run.end_leaks()
    terminal.print(f"proctor: rechecking {plural(len(places), 'test')}, each alone", "bold")
    steps = {(step.name, step.round): step for step in run.ledger.steps}
    for indexes in places.values():
        if engine.interrupted or run.expired:
            return
        test = run.ledger.tests[indexes[0]]
        step = steps[test.step, test.round]
        job = dataclasses.replace(jobs[test.step], hash_seed=step.hash_seed or None, random_seed=step.random_seed)
        try:
            verdict = _run_alone(engine, job, test, time_left(deadline, run.elapsed()))
        except (UsageError, OSError) as error:
            run.record(events.Noted(f"{test.id} could not be rechecked: {error}"))
            continue
        terminal.print(f"  {test.id}: {verdict.replace('_', ' ')} alone")
        for index in indexes:
            run.record(events.Rechecked(index, verdict))


def _run_alone(engine: Engine, job: Job, test: TestResult, deadline: float) -> Verdict:
    settings = replace(
        job.settings, workers=0, dist=None, isolate="none", retries=0, shard=None, shard_by=None, leaks="report"
    )
    settings = replace(settings, min_ran=0, min_ran_per_module=0, max_skipped=None, forbid_skip=(), timings=False)
    job = dataclasses.replace(job, settings=settings, output="log")
    if job.runner != "exec":
        job = dataclasses.replace(job, order=[[test.id]], modules=[test.module] if test.module else None)
    with contextlib.ExitStack() as stack:
        if job.runner == "pytest":
            job = _sparing_the_runs_files(job, stack.enter_context(tempfile.TemporaryDirectory(prefix="proctor-")))
        scratch = engine.open_run(command="run", console=Silent(), plan=None, deadline=deadline, keep=False)
        try:
            scratch.execute(job)
        finally:
            summary = scratch.finish()
    return next((each.verdict for each in summary.tests if each.id == test.id or job.runner == "exec"), "not_run")


def _sparing_the_runs_files(job: Job, folder: str) -> Job:
    return job
