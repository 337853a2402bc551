"""What a job's processes start with: program, environment, CPUs and streams."""

from __future__ import annotations

import os
import shutil
import site
from collections.abc import Mapping
from typing import TYPE_CHECKING

from proctor._model.errors import UsageError
from proctor._model.settings import Settings
from proctor._process import launch, machine
from proctor._process.slot import Child, Slot

if TYPE_CHECKING:
    from proctor._engine.run import Run
    from proctor._process.launch import Launch


class Surroundings:
    def __init__(self, run: Run, settings: Settings, hash_seed: str | None = None) -> None:
        self._run, self._settings = run, settings
        self.cpus = sorted(machine.choose_cpus(settings.cpus) or ())
        self.env = {**os.environ, **settings.env}
        self.hash_seed = (
            hash_seed or self.env.get("PYTHONHASHSEED") or run.engine.early_hash_seed or launch.new_hash_seed()
        )
        self.env["PYTHONHASHSEED"] = self.hash_seed
        if "HOME" in settings.private and site.ENABLE_USER_SITE and os.path.isdir(site.getusersitepackages()):
            self.env.setdefault("PYTHONUSERBASE", site.getuserbase())  # or what is installed there would vanish
        self._load: Slot | None = None

    def locate(self, program: str) -> str:
        """A name that is on no PATH is left to fail when it is started."""
        if "/" in program:
            return program
        return shutil.which(program, path=self.env.get("PATH")) or f"/nonexistent/{program}"

    def agent_argv(self, runner: str) -> list[str]:
        python = self._settings.python
        if python is not None and not os.access(python := self.locate(python), os.X_OK):
            raise UsageError(f"--python {self._settings.python}: no such program")
        return launch.agent_argv(python, runner)

    def launch(self, argv: list[str], owner: object, log: str, attached: bool, env: Mapping[str, str] = {}) -> Launch:
        """An `attached` process reads proctor's input and may use its terminal. `owner` has the private directories."""
        return {
            "program": self.locate(argv[0]),
            "argv": argv,
            "env": {**self.env, **env, **self._run.private.variables(owner, self._settings.private)},
            "stdin": attached,
            "log": log,
            "group": self._run.engine.terminal_group if attached else 0,
            "cpus": self.cpus,
        }

    def start_load(self) -> None:
        """`--load`: busy processes on the tests' CPUs, under a keeper of their own."""
        if self._settings.load:
            self._load = self._run.engine.empty_slot()
            busy = self.launch(["/bin/sh", "-c", "while :; do :; done", "proctor-load"], None, os.devnull, False)
            for _ in range(self._settings.load):
                self._load.start(busy, Child(), agent=False)

    async def end_load(self) -> None:
        if self._load:
            load, self._load = self._load, None
            await self._run.engine.retire(load)
