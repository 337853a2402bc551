"""Processes that outlast their owners: judging them, remembering them, and ending a tree."""

import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import Struct

from proctor._model.settings import LeakMode, Settings
from proctor._model.summary import Incident, Phase
from proctor._model.text import plural
from proctor._os import processes
from proctor._os.processes import Identity, ProcessInfo
from proctor._protocol.messages import Owned
from proctor._worker import snapshot
from proctor._worker.process import Process
from proctor._worker.steps import Steps

_SETTLE, _SETTLE_BUSY = 0.06, 0.5  # seconds for what is left to follow its parent; more if it is still running


class Leak(Struct, frozen=True):
    owner: str
    kept: bool  # until the run ends


class Leaks:
    """The live leaks of a whole run."""

    def __init__(self) -> None:
        self.alive: dict[Identity, Leak] = {}
        self._ended: list[int] = []

    def kept_processes(self) -> list[ProcessInfo]:
        found = (processes.find(identity[0]) for identity, leak in self.alive.items() if leak.kept)
        return [each for each in found if each and each.identity in self.alive]

    def refresh(self) -> None:
        for identity in [each for each in self.alive if not processes.is_alive(each)]:
            del self.alive[identity]
            self._ended.append(identity[0])

    def take_ended(self) -> list[int]:
        """The pids of those that have ended since the last call."""
        self.refresh()
        ended, self._ended = self._ended, []
        return ended

    def report(self, left: list[ProcessInfo], owner: str | None, phase: Phase, mode: LeakMode) -> list[Incident]:
        """One incident for each family among `left`."""
        pids, incidents = {each.pid for each in left}, []
        for head in (each for each in left if each.parent not in pids):
            family = processes.families(left, lambda each: each is head)  # noqa: B023
            shown = list(map(snapshot.describe, family))
            more = f" and {plural(len(family) - 1, 'child', 'children')}" if family[1:] else ""
            detail = f"left `{shown[0].command}` (pid {head.pid}){more} running"
            incidents.append(
                Incident(kind="leak", phase=phase, subject=owner, detail=detail, processes=shown, fatal=mode == "fail")
            )
            self.alive |= dict.fromkeys(
                (each.identity for each in family), Leak(owner or "the session", mode == "keep")
            )
        return incidents


def without_allowed(tree: list[ProcessInfo], patterns: Sequence[str]) -> list[ProcessInfo]:
    """Leave out what `--allow-leak` matches, and its descendants."""

    def is_allowed(process: ProcessInfo) -> bool:
        command = " ".join(processes.command(process.pid))
        return any(re.search(pattern, command) for pattern in patterns)

    allowed = {each.pid for each in processes.families(tree, is_allowed)} if patterns else ()
    return [each for each in tree if each.pid not in allowed]


class Leftovers(Struct):
    """What is still in the tree of a process that has ended, or is to be ended."""

    process: Process
    worker: str
    settings: Settings
    leaks: Leaks
    owners: Mapping[Identity, Owned] = {}
    shared: set[Identity] = set()  # left by a session, and perhaps serving other workers

    def judge(self, subject: str | None, phase: Phase, shares: bool) -> Steps[list[Incident]]:
        """After a proper exit, what is still there is a leak. With `shares`, what the session left is judged later."""
        begun = time.monotonic()
        while left := self._unreported():
            busy = any(each.state in ("running", "in the kernel") for each in left)
            if time.monotonic() - begun > (_SETTLE_BUSY if busy else _SETTLE):
                break
            yield 0.005
        self.shared = set()
        by_owner: dict[str | None, list[ProcessInfo]] = {}
        owners: dict[int, Owned | None] = {}
        for each in left:
            owned = owners[each.pid] = self.owners.get(each.identity) or owners.get(each.parent)
            if processes.is_helper(each):
                continue
            if shares and (owned is None or owned.scope == "session"):
                self.shared.add(each.identity)
            else:
                by_owner.setdefault(owned.owner if owned else subject, []).append(each)
        mode = self.settings.leaks
        return [each for owner, found in by_owner.items() for each in self.leaks.report(found, owner, phase, mode)]

    def _unreported(self) -> list[ProcessInfo]:
        return without_allowed(self.process.tree(self.leaks.alive), self.settings.allow_leak)

    def end(self, grace: Callable[[], float], everything: bool = False) -> Steps[list[Incident]]:
        """End the tree, but for what is shared, allowed or kept. The incident is for one that cannot be ended."""

        def doomed() -> list[ProcessInfo]:
            if everything:
                return self.process.tree()
            kept: Collection[Identity] = {each for each, leak in self.leaks.alive.items() if leak.kept} | self.shared
            found = self.process.tree(kept)
            runner = [each for each in found if each.pid in (self.process.pid, self.process.runner_pid)]
            return runner + without_allowed([each for each in found if each not in runner], self.settings.allow_leak)

        if self.process.keeper:
            self.process.keeper.wake()  # a test may have stopped its parent
        yield from processes.terminate(doomed, grace)
        self.leaks.refresh()
        details = [f"pid {each.pid} ({each.name}) cannot be ended, even by SIGKILL" for each in doomed()[:1]]
        return [Incident(kind="error", phase="shutdown", detail=each, fatal=True) for each in details]
