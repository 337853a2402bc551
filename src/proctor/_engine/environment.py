"""What a job's processes start with: variables, CPUs, devices and streams."""

import contextlib
import os
import site
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from proctor._engine.run_state import RunState
from proctor._model.cpus import choose_cpus
from proctor._model.errors import UsageError
from proctor._model.job import Job
from proctor._model.settings import Settings
from proctor._os import machine
from proctor._os.files import find_program
from proctor._os.keepers import Launch
from proctor._worker import early

_SEED = "PYTHONHASHSEED"
_BUSY_LOOP = [sys.executable, "-I", "-S", "-c", "while True: pass", "proctor-load"]


class Environment:
    def __init__(self, state: RunState, settings: Settings, hash_seed: str | None) -> None:
        """Without a `hash_seed`, each process draws its own. Raises UsageError."""
        self.cpus = choose_cpus(settings.cpus, machine.allowed_cpus())
        self.hash_seed = hash_seed
        self.env = {**os.environ, **settings.env}
        self._state = state
        self._settings = settings
        if hash_seed:
            self.env[_SEED] = hash_seed
        if "HOME" in settings.private and site.ENABLE_USER_SITE and os.path.isdir(site.getusersitepackages()):
            self.env.setdefault("PYTHONUSERBASE", site.getuserbase())  # or what is installed there would vanish
        self.own_devices = tuple(self.device_ids) if settings.gpus else ()  # for a process that runs beside no other

    @classmethod
    def for_job(cls, state: RunState, job: Job) -> "Environment":
        """All the processes of a job have one hash seed, so that they collect the same tests."""
        seed = job.hash_seed or users_hash_seed(job.settings)
        if seed is None and job.settings.shard:  # the other shards cannot be asked, and must come to the same
            seed = str(job.round)
        if seed is None and job.forked:
            seed = state.resources.template_hash_seed
        return cls(state, job.settings, seed or state.resources.launcher.early_hash_seed or early.new_hash_seed())

    @cached_property
    def device_ids(self) -> list[str]:
        from proctor._os import gpus

        listed = self._settings.gpus
        if not isinstance(listed, tuple):
            return gpus.visible_ids(self.env)
        found = gpus.resolve(listed, self.env)
        if found is not None and len(found) < len(listed):
            raise UsageError(f"--gpus {','.join(listed)}: this machine has no further GPU {listed[len(found)]}")
        return list(listed)

    def agent_argv(self, runner: str) -> list[str]:
        python = self._settings.python
        if python is not None and (python := find_program(python, self.env.get("PATH"))) is None:
            raise UsageError(f"--python {self._settings.python}: no such program")
        return early.agent_argv(python, runner)

    def launch(
        self,
        argv: list[str],
        owner: object,
        log: str,
        attached: bool,
        devices: Sequence[str] = (),
        changes: Mapping[str, str | None] = {},
    ) -> Launch:
        """An `attached` process reads proctor's input and may use its terminal. `owner` has the private directories."""
        env = {name: value for name, value in {**self.env, **changes}.items() if value is not None}
        if devices:
            from proctor._os import gpus

            env |= gpus.variables(devices, env)
        env |= self._state.private.variables(owner, self._settings.private)
        return Launch(argv=argv, env=env, stdin=attached, stdout=log, stderr=log, foreground=attached, cpus=self.cpus)

    @contextlib.contextmanager
    def under_load(self) -> Iterator[None]:
        """`--load`: busy processes on the tests' CPUs."""
        if not self._settings.load:
            yield
            return
        launcher = self._state.resources.launcher
        launch = Launch(argv=_BUSY_LOOP, env=self.env, stdout=os.devnull, stderr=os.devnull, cpus=self.cpus)
        busy = launcher.start_command(launch, copies=self._settings.load)
        try:
            yield
        finally:
            launcher.release(busy, is_empty=False)
            launcher.wait_for_dismissed()


def users_hash_seed(settings: Settings) -> str | None:
    return settings.env.get(_SEED, os.environ.get(_SEED)) or None
