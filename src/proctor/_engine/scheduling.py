"""Sets up the scheduler for a job, once its lead has read the runner's configuration."""

from collections.abc import Callable, Sequence

from proctor._engine.environment import Environment, users_hash_seed
from proctor._model.job import Job
from proctor._model.overrides import OptionResolver
from proctor._protocol.messages import CollectedTest, Configured
from proctor._schedule.devices import Devices
from proctor._schedule.rules import Rules
from proctor._schedule.scheduler import Scheduler
from proctor._store import durations, runs

# Is shown the selected tests, once, and returns the indexes of those that this run is to keep.
Chooser = Callable[[Sequence[CollectedTest], Configured], Sequence[int]]


class SchedulerSetup:
    def __init__(self, job: Job, environment: Environment, choose: Chooser | None) -> None:
        """Raises UsageError if `--shard-by` cannot be read."""
        self.resolver = OptionResolver(job.settings.overrides)
        self.has_chosen = False  # a chooser has been shown some tests
        self._job = job
        self._environment = environment
        self._choose = choose
        shard_by = job.settings.shard and job.settings.shard_by
        earlier = runs.load_run(shard_by).tests if shard_by else []
        self._shard_durations = {test.id: test.attempts[-1].duration for test in earlier if test.attempts}

    def new_scheduler(self, configured: Configured, is_gated: bool) -> Scheduler:
        job, settings, workers, chooser = self._job, self._job.settings, configured.workers, self._choose

        def choose(tests: Sequence[CollectedTest]) -> Sequence[int]:
            assert chooser
            self.has_chosen = bool(tests)
            return chooser(tests, configured)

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
            choose=choose if chooser else None,
            seed_may_differ=job.hash_seed is None and users_hash_seed(settings) is not None,
            durations=durations.load() if workers > 1 else {},
            shard_durations=self._shard_durations,
        )
        devices = Devices(lambda: self._environment.device_ids, settings.gpus is not None, serial=not workers)
        return Scheduler(rules, self.resolver, devices)
