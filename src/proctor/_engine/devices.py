"""Hands out GPUs. A process has its devices for as long as it lives, since a driver reads the variable only once."""

from __future__ import annotations

import asyncio
from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING

from proctor._engine.inspector import LEAKED
from proctor._model.settings import Settings
from proctor._process import gpus

if TYPE_CHECKING:
    from proctor._engine.stage import Stage
    from proctor._engine.supervised import Supervised

_RELEASE_PATIENCE = 30.0  # seconds for the driver to take back a dead process's memory


class Devices:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._managed = stage.settings.gpus is not None
        self._shared: Counter[str] = Counter()
        self._taken: set[str] = set()
        self._roaming = 0  # unmarked workers that were given no device, and so may use any

    @cached_property
    def ids(self) -> list[str]:
        """Without `--gpus`, the driver is asked only when a marked test turns up."""
        return self.listed(self._stage.settings, self._stage.surroundings.env)

    @staticmethod
    def listed(settings: Settings, env: dict[str, str]) -> list[str]:
        return list(settings.gpus) if isinstance(settings.gpus, tuple) else gpus.visible_ids(env)

    @property
    def all(self) -> list[str]:
        """For a process that runs beside no other."""
        return self.ids if self._managed else []

    @staticmethod
    def variables(devices: list[str]) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": ",".join(devices)} if devices else {}

    def claim(self, count: int) -> list[str] | None:
        """`count` devices that nobody else has, or for 0 a share of one. None if that must wait."""
        if count:
            free = [each for each in self.ids if each not in self._taken and not self._shared[each]]
            if self._roaming or len(free) < count:
                return None
            self._taken.update(free[:count])
            return free[:count]
        if not self.all:
            self._roaming += not self._taken
            return None if self._taken else []
        free = sorted((each for each in self.ids if each not in self._taken), key=self._shared.__getitem__)
        self._shared.update(free[:1])
        return free[:1] or None

    def release(self, count: int, devices: list[str]) -> None:
        if count:
            self._taken.difference_update(devices)
        elif devices:
            self._shared.subtract(devices)
        else:
            self._roaming -= 1

    async def wait_until_free(self, killed: Supervised) -> None:
        """Wait until NVML no longer lists a killed process or its children."""
        if "ids" not in vars(self):
            return
        pids = {
            killed.pid,
            killed.child.pid,
            *(each.pid for each in killed.scene.processes if not each.label.startswith(LEAKED)),
        }
        loop = asyncio.get_running_loop()
        limit = loop.time() + _RELEASE_PATIENCE
        while (listed := await asyncio.to_thread(gpus.process_ids) & pids) and not self._stage.stopping:
            if loop.time() > limit:
                self._stage.note(f"NVML still lists pid {min(listed)} {_RELEASE_PATIENCE:.0f}s after its end; going on")
                return
            await asyncio.sleep(0.1)
