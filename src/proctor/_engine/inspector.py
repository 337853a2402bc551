"""Looks at a stuck process and its tree: who runs, who waits, and where each is."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from proctor._agent import procfs
from proctor._engine.post_mortem import Scene, judge_stall
from proctor._model.summary import Process
from proctor._process import inspection, stacks

if TYPE_CHECKING:
    from proctor._engine.supervised import Supervised

NO_STACK = "no stack"
LEAKED = "leaked by"
_SAMPLE = 1.5  # seconds before a limit at which the measuring of CPU use begins
_SHORTEST_SAMPLE = 0.1
_QUICK_PHASE = 0.05  # seconds; one that has not lasted so long is not worth a look
_MOST_STACKS = 12


class Inspector:
    def __init__(self, watched: Supervised) -> None:
        self._watched = watched
        self._leaks = watched.stage.run.leaks
        self._baseline: tuple[float, inspection.Baseline] | None = None  # with the beginning of its phase

    def _tree(self) -> list[procfs.Stat]:
        return [*self._watched.slot.tree(), *self._leaks.kept_processes()]

    def _own_baseline(self) -> inspection.Baseline:
        if self._baseline is None or self._baseline[0] != self._watched.began:
            self._baseline = self._watched.began, inspection.Baseline(self._tree())
        return self._baseline[1]

    def prepare(self) -> None:
        """Take the first look as the limit draws near, so that the second need not be waited for."""
        watched = self._watched
        if watched.due - watched.now <= _SAMPLE and watched.now - watched.began >= _QUICK_PHASE:
            self._own_baseline()

    async def measure(self) -> Scene:
        baseline = self._own_baseline()
        await asyncio.sleep(_SHORTEST_SAMPLE - baseline.age)
        tree = self._tree()
        processes, window = baseline.describe(tree), baseline.age
        self.label(tree, processes)
        own = {self._watched.pid, *(each.pid for each in self._watched.started_by_test(tree))}
        suspects = [each for each in processes if each.pid in own and not each.label.startswith(LEAKED)]
        return Scene(processes, *judge_stall(suspects, window))

    async def read_stacks(self, scene: Scene) -> bool:
        """Returns whether one of the processes is at a debugger's prompt."""
        pythons = [each for each in scene.processes if not each.label.startswith(LEAKED) and stacks.is_python(each.pid)]
        pythons = sorted(pythons, key=lambda each: (each.pid != self._watched.pid, -each.pid))[:_MOST_STACKS]
        dumps = await asyncio.gather(*(asyncio.to_thread(stacks.dump, each.pid) for each in pythons))
        for process, dump in zip(pythons, dumps, strict=True):
            process.stack = dump.text or f"{NO_STACK} ({dump.trouble})"
        return any(dump.in_debugger for dump in dumps)

    def label(self, tree: list[procfs.Stat], processes: list[Process]) -> None:
        leakers: dict[int, str] = {}
        for each, process in zip(tree, processes, strict=True):
            if leaker := self._leaks.alive.get(each.identity) or leakers.get(each.parent):
                leakers[each.pid], process.label = leaker, f"{LEAKED} {leaker}"
            elif (owner := self._watched.owners.get(each.identity)) and owner != self._watched.subject:
                process.label = ", ".join(filter(None, [process.label, f"started by {owner}"]))
