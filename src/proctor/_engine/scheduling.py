"""Sets up the scheduler for a job, once its lead has read the runner's configuration."""

from proctor._engine.environment import Environment, users_hash_seed
from proctor._model.job import Job
from proctor._model.overrides import OptionResolver
from proctor._protocol.messages import Configured
from proctor._schedule.devices import Devices
from proctor._schedule.rules import Rules
from proctor._schedule.scheduler import Scheduler
from proctor._store import durations, runs


def shard_durations(job: Job) -> dict[str, float]:
    """Raises UsageError if `--shard-by` cannot be read."""
    if not (job.settings.shard and job.settings.shard_by):
        return {}
    return {test.id: test.attempts[-1].duration for test in runs.load_run(job.settings.shard_by).tests if test.attempts}


def new_scheduler(
    job: Job,
    configured: Configured,
    environment: Environment,
    resolver: OptionResolver,
    by_shard: dict[str, float],
    is_gated: bool,
) -> Scheduler:
    settings, workers = job.settings, configured.workers
    rules = Rules(
        settings=settings,
        workers=workers,
        dist=configured.dist,
        maxfail=configured.maxfail,
        max_restarts=configured.max_restarts if workers else None,
        ramp=configured.ramp,
        continues_after_errors=configured.continues_after_errors,
        has_own_scheduler=configured.has_scheduler,
        runs_tests=not job.list_only and (is_gated or workers > 0),
        order=job.order,
        modules=job.modules,
        first=job.first,
        seed_may_differ=job.hash_seed is None and users_hash_seed(settings) is not None,
        durations=durations.load() if workers > 1 else {},
        shard_durations=by_shard,
    )
    return Scheduler(rules, resolver, Devices(lambda: environment.device_ids, settings.gpus is not None, not workers))
