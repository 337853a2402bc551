"""The leaked processes of a run: who left each, and how long it lived."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from proctor._agent import procfs
from proctor._model import events
from proctor._model.summary import Incident, Phase
from proctor._model.text import plural
from proctor._process import inspection

if TYPE_CHECKING:
    from proctor._agent.procfs import Identity
    from proctor._engine.run import Run
    from proctor._engine.stage import Stage
    from proctor._process.slot import Slot


class LeakBook:
    def __init__(self, run: Run) -> None:
        self.alive: dict[Identity, str] = {}  # each with its owner's name
        self._run = run
        self._kept: list[tuple[Slot, float]] = []

    def report(self, stage: Stage, worker: str, owner: str | None, phase: Phase, left: list[procfs.Stat]) -> None:
        """One incident for each family among `left`."""
        pids = {each.pid for each in left}
        for head in (each for each in left if each.parent not in pids):
            family = procfs.families(left, lambda each: each is head)  # noqa: B023
            processes = list(map(inspection.describe, family))
            more = f" and {plural(len(family) - 1, 'child', 'children')}" if family[1:] else ""
            detail = f"left `{processes[0].command}` (pid {head.pid}){more} running"
            fatal = stage.settings.leaks == "fail"
            stage.happened(
                Incident(
                    kind="leak",
                    phase=phase,
                    subject=owner,
                    detail=detail,
                    processes=processes,
                    worker=worker,
                    fatal=fatal,
                )
            )
            self.alive.update(dict.fromkeys((each.identity for each in family), owner or "the session"))

    def refresh(self) -> None:
        for identity in [each for each in self.alive if not procfs.is_alive(each)]:
            del self.alive[identity]
            self._run.record(events.LeakEnded(identity[0], self._run.elapsed()))

    def keep(self, slot: Slot, grace: float) -> None:
        """The slot's keeper holds its leaks until the run ends."""
        self._kept.append((slot, grace))

    def kept_processes(self) -> list[procfs.Stat]:
        return [each for slot, _ in self._kept for each in slot.tree()]

    async def end_kept(self) -> None:
        async def end(slot: Slot, grace: float) -> None:
            await slot.clear(lambda: grace)
            await self._run.engine.retire(slot)

        kept, self._kept = self._kept, []
        await asyncio.gather(*(end(*each) for each in kept))
        self.refresh()
