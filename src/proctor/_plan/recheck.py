"""`--recheck`: each bad test once more, alone. It informs, and changes no verdict."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations

from msgspec.structs import replace

from proctor._engine.engine import Engine
from proctor._engine.run import Run
from proctor._model import events
from proctor._model.errors import UsageError
from proctor._model.gates import without_gates
from proctor._model.job import Job, Silent
from proctor._model.summary import BAD, Step, Summary, TestResult
from proctor._model.text import plural
from proctor._model.verdicts import USAGE_ERROR
from proctor._plan.request import time_left
from proctor._report.terminal.console import Terminal

_INTERACTIVE_OPTIONS = ("--pdb", "--trace")


def recheck(
    engine: Engine,
    run: Run,
    jobs: Mapping[str | None, Job],
    deadline: float,
    terminal: Terminal,
    elsewhere: Callable[[Sequence[Job]], list[Summary | None]] | None = None,
) -> None:
    """`jobs` has the steps that ask for it, by name. A test that was bad in several rounds runs once."""
    places = defaultdict(list)
    for index, test in enumerate(run.results.tests):
        if test.verdict in BAD and test.step in jobs:
            places[test.step, test.id].append(index)
    if not places:
        return
    run.end_leaks()
    terminal.print(f"proctor: rechecking {plural(len(places), 'test')}, each alone", "bold")
    steps = {(step.name, step.round): step for step in run.results.steps}
    for indexes in places.values():
        if engine.interrupted or run.expired:
            return
        test = run.results.tests[indexes[0]]
        step = steps[test.step, test.round]
        job = _alone(jobs[test.step], step, test, run.recorder.real_id(test.id))
        left = time_left(deadline, run.elapsed())
        try:
            if elsewhere:  # in a fresh copy of the project, where it can overwrite nothing
                [summary] = elsewhere([replace(job, settings=replace(job.settings, deadline=left))])
            else:
                summary = _run_here(engine, job, step, left)
        except (UsageError, OSError) as error:
            run.record(events.Noted(f"{test.id} could not be rechecked: {error}"))
            continue
        verdict = summary.tests[0].verdict if summary and summary.tests else "not_run"
        terminal.print(f"  {test.id}: {verdict.replace('_', ' ')} alone")
        for index in indexes:
            run.record(events.Rechecked(index, verdict))


def _alone(job: Job, step: Step, test: TestResult, real_id: str) -> Job:
    """The same job, seeds and machine conditions, for one test: serial, and with no retry, shard or gate."""
    settings = replace(job.settings, workers=0, dist=None, isolate="none", retries=0, shard=None, shard_by=None)
    settings = replace(without_gates(settings), leaks="report")
    # An override's retries would hide how the test does on its first try.
    settings = replace(settings, overrides=tuple(replace(each, retries=None) for each in settings.overrides))
    settings = replace(settings, env=settings.env | {"PROCTOR_REPORTS": ""})  # an IDE must not take it for a result
    job = replace(job, settings=settings, output="log", hash_seed=step.hash_seed or None, random_seed=step.random_seed)
    if job.runner == "exec":
        return job
    args = [word for word in job.args if word not in _INTERACTIVE_OPTIONS]
    return replace(job, args=args, order=[[real_id]], modules=[test.module] if test.module else None)


def _run_here(engine: Engine, job: Job, step: Step, deadline: float) -> Summary:
    with tempfile.TemporaryDirectory(prefix="proctor-") as folder:
        for attempt in _jobs_that_keep_results(job, step, folder):
            summary = _run(engine, attempt, deadline)
            if summary.exit_code != USAGE_ERROR:
                break
    return summary


def _jobs_that_keep_results(job: Job, step: Step, folder: str) -> Iterator[Job]:
    """A recheck must not overwrite the run's list of failures for --lf, its coverage or its HTML report.

    A plugin that is installed but switched off refuses its option, so jobs with fewer options follow as fallbacks.
    """
    installed = {name.replace("_", "-").lower() for name in step.packages} if job.runner == "pytest" else set()
    options = {"pytest-cov": "--no-cov", "pytest-html": f"--html={folder}/report.html"}
    wanted = [f"--override-ini=cache_dir={folder}/cache"] * (job.runner == "pytest")
    wanted += [option for name, option in options.items() if name in installed]
    end = job.args.index("--") if "--" in job.args else len(job.args)
    for count in range(len(wanted), -1, -1):
        for extra in combinations(wanted, count):
            yield replace(job, args=[*job.args[:end], *extra, *job.args[end:]])


def _run(engine: Engine, job: Job, deadline: float) -> Summary:
    scratch = engine.open_run(command="run", console=Silent(), plan=None, deadline=deadline, keep=False)
    try:
        scratch.execute(job)
    finally:
        summary = scratch.finish()
    return summary
