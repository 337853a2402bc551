"""What a job needs on a cluster that it would find for itself on one machine: seeds, caches and `addopts`."""

import os
import random
from pathlib import Path

from msgspec.structs import replace

from proctor._cluster import last_failed
from proctor._cluster.cluster import Cluster
from proctor._cluster.coverage import Combined
from proctor._cluster.hosts import Host
from proctor._cluster.messages import RunShare
from proctor._cluster.round import Round
from proctor._config.addopts import pytests_junit_path, with_addopts
from proctor._model.gates import without_gates
from proctor._model.job import Job
from proctor._store import durations
from proctor._store.runs import project_root

_SEEDS = 2**32


class Suite:
    def __init__(self, cluster: Cluster, job: Job) -> None:
        is_pytest, env = job.runner == "pytest", job.settings.env
        words = with_addopts(job.args, env) if is_pytest else []
        self.settings = job.settings
        self.durations = durations.load()
        self.coverage = Combined(job, words)
        self.shows_output = job.runner == "exec" or not {"-s", "--capture=no"}.isdisjoint(words)
        self.junit_path = Path(path) if is_pytest and (path := pytests_junit_path(job.args, env)) else None
        self._cluster, self._job = cluster, job
        self._fixes_random_seed = any(word.startswith("--randomly-seed") for word in words)
        self._last_failed = last_failed.read(project_root())

    def job_for_round(self, number: int) -> Job:
        """The shares of a round must have the same seeds, or they would give the same ids to different tests."""
        job, seed = self._job, self._job.random_seed
        if seed is None and not self._fixes_random_seed:
            seed = random.randrange(_SEEDS)
        return replace(job, round=number, random_seed=seed)

    def command(self, round: Round, host: Host) -> RunShare:
        job = round.job
        if job.hash_seed is None:
            given = (job.settings.env.get("PYTHONHASHSEED"), os.environ.get("PYTHONHASHSEED"), host.hash_seed)
            seed = next((each for each in given if each and each.isdecimal()), str(random.randrange(1, _SEEDS)))
            job = round.job = replace(job, hash_seed=seed)
        settings = without_gates(self._cluster.settings_for(host, job.settings))
        settings = replace(settings, junitxml=settings.junitxml or (self.junit_path and str(self.junit_path)))
        job = replace(job, settings=settings, forked=not settings.no_fork)
        return RunShare(job, self._last_failed, self.coverage.uses_pytest_cov)
