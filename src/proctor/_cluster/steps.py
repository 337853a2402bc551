"""`--cluster` for the running commands: it takes the place of this machine for a step and its rounds."""

import contextlib
import functools
import os
from collections.abc import Iterator

from msgspec.structs import replace

from proctor._cluster import last_failed
from proctor._cluster.cluster import Cluster, connect
from proctor._cluster.dispatcher import Dispatcher
from proctor._cluster.experiments import Experiments
from proctor._cluster.suite import Suite
from proctor._config.addopts import with_addopts
from proctor._engine.engine import Engine
from proctor._engine.run import Run
from proctor._model import events, verdicts
from proctor._model.errors import UsageError
from proctor._model.job import Job
from proctor._plan.recheck import recheck
from proctor._plan.request import Rounds, RunRequest, Task
from proctor._report.terminal.console import Terminal
from proctor._store import durations
from proctor._store.files import remove_stale
from proctor._store.runs import project_root

_NEED_A_TERMINAL = {"--pdb", "--trace"}


def on_cluster(request: RunRequest) -> RunRequest:
    """A plan's commands stay here, since they build what its suites need and leave the artifacts."""
    if request.plan is not None:
        tasks = [task if task.job.runner == "exec" else _moved(task) for task in request.tasks]
        return replace(request, tasks=tasks)
    task = replace(_moved(request.tasks[0]), rounds=Rounds.of(request.settings))
    left_here = replace(request.settings, wipe=(), cpus=None, gpus=None)
    return replace(request, tasks=[task], settings=left_here, connect=_connected)


@contextlib.contextmanager
def _connected(request: RunRequest, engine: Engine, terminal: Terminal) -> Iterator[RunRequest]:
    """Before the run begins, so that a cluster which is not there is refused as any bad option is."""
    with connect(request.settings, engine, terminal) as cluster:
        task = replace(request.tasks[0], elsewhere=functools.partial(_run_step, cluster))
        yield replace(request, tasks=[task])


def _moved(task: Task) -> Task:
    job = task.job
    if not job.settings.cluster:
        return task
    if job.runner == "pytest":
        if "PYTEST_ADDOPTS" in os.environ:  # it holds arguments, and so travels with them
            env = {"PYTEST_ADDOPTS": os.environ["PYTEST_ADDOPTS"]} | job.settings.env
            job = replace(job, settings=replace(job.settings, env=env))
        for option in _NEED_A_TERMINAL.intersection(with_addopts(job.args, job.settings.env)):
            raise UsageError(f"{option} needs a terminal, and a cluster has none; add --cluster= to run here")
    if task.artifacts:
        raise UsageError(f'step {job.name}: its artifacts would stay on the cluster; give the step cluster = ""')
    return replace(task, job=job, elsewhere=_connect_and_run_step)


def _connect_and_run_step(engine: Engine, run: Run, job: Job, rounds: Rounds, terminal: Terminal) -> int:
    """Each step of a plan sends the project as the steps before it have left it."""
    with connect(job.settings, engine, terminal) as cluster:
        return _run_step(cluster, engine, run, job, rounds, terminal)


def _run_step(cluster: Cluster, engine: Engine, run: Run, job: Job, rounds: Rounds, terminal: Terminal) -> int:
    run.recorder.add_secrets(job.settings.env, job.args)
    first_test = len(run.results.tests)
    suite = Suite(cluster, job)
    if suite.junit_path and suite.junit_path not in run.junit_paths:
        run.junit_paths.append(suite.junit_path)
        remove_stale(suite.junit_path)
    status = Dispatcher(cluster, run, suite, rounds, job.round).run()
    if job.settings.recheck and not (run.is_interrupted or run.expired):
        recheck(engine, run, {job.name: job}, job.settings.deadline, terminal, Experiments(cluster, engine).run_jobs)
    tests = run.results.tests[first_test:]
    durations.remember(tests, {})
    if job.runner == "pytest":
        last_failed.update(project_root(), tests)
    if not run.is_interrupted and (incident := suite.coverage.report(engine, terminal)):
        step = run.results.steps[-1]
        run.record(events.Happened(replace(incident, step=step.name, round=step.round, at=run.elapsed())))
        return verdicts.worst([status, verdicts.RED])
    return status
