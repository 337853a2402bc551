"""Knows which test or fixture started each process, and which processes outlast their owners."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from .._os import processes
from .._os.processes import ProcessInfo
from .._os.real import Real
from .._protocol import messages
from .._protocol.messages import Identity, Scope
from .link import Link
from .pools import open_pool_workers
from .references import pids_within
from .variables import CURRENT_TEST

_EXIT_PATIENCE = 0.06  # seconds that a process gets to act on a signal that it was just sent
_BUSY_EXIT_PATIENCE = 0.5  # the same for one that is still running: on a busy machine it may be on its way out
_environ = os.environ  # a test may replace it


class Owner:
    """A test, a fixture, a module that is being imported, or (without a name) the session itself."""

    __slots__ = ("name", "objects", "processes", "scope")

    def __init__(self, name: str | None, scope: Scope) -> None:
        self.name = name
        self.scope = scope
        self.processes: dict[Identity, ProcessInfo] = {}
        self.objects: Callable[[], Iterable[object]] = tuple  # of a shared fixture: what it has made


class Leaks:
    """A *shared* fixture is one that lasts longer than a test."""

    def __init__(self, link: Link, keeper: int) -> None:
        self._link = link
        self._births = processes.Births(keeper)
        self._own = processes.find(link.pid)
        below_keeper = processes.descendants(keeper)
        self._root = keeper if any(each.pid == link.pid for each in below_keeper) else link.pid
        present = below_keeper if self._root == keeper else processes.descendants(self._root)
        self._ignored = {each.identity for each in present}  # this process, and any wrapper script around it
        self._running = [Owner(None, "session")]  # whose code is running, innermost last
        self._shared: list[Owner] = []
        self._ended: list[Owner] = []
        self._owners: dict[Identity, Owner] = {}

    def enter(self, owner: Owner, has_just_looked: bool = False) -> None:
        """What starts from now on is `owner`'s."""
        if not has_just_looked:
            self._scan()
        self._running.append(owner)

    def leave(self, owner: Owner, ended: bool = False) -> None:
        self._scan()
        if owner in self._running:
            self._running.remove(owner)
        if ended:
            if owner in self._shared:
                self._shared.remove(owner)
            if owner.processes:
                self._ended.append(owner)

    def add_shared(self, fixture: Owner) -> None:
        self._shared.append(fixture)

    def reassign_to_shared(self) -> None:
        """Give the shared fixtures what tests started through them."""
        self._scan()
        for owner in (*self._running[1:], *self._ended):
            if owner not in self._shared:
                self._reassign(owner)

    def of_running_test(self) -> list[Identity]:
        """What the test itself has started, and a fixture that is in the middle of its setup or teardown."""
        self.reassign_to_shared()
        own = [each for owner in self._running[1:] for each in owner.processes.values()]
        return [each.identity for each in _without_helpers(own)]

    def report(self) -> None:
        """Report what the owners that have ended left behind."""
        while self._ended:
            owner = self._ended.pop(0)
            self._reassign(owner)
            if left := self._survivors(owner):
                self._link.send_and_wait(messages.Leaked([each.identity for each in left], owner.name, owner.scope))

    def _scan(self) -> None:
        if not self._births.any_since_last_time() or self._link.forked:
            return
        tree = {each.pid: each for each in processes.descendants(self._root) if each.identity not in self._ignored}
        for identity in self._owners.keys() - {each.identity for each in tree.values()}:
            del self._owners.pop(identity).processes[identity]
        for each in tree.values():
            if each.identity not in self._owners:
                self._assign(each, self._starter(each, tree.get(each.parent)))

    def _assign(self, process: ProcessInfo, owner: Owner) -> None:
        if former := self._owners.get(process.identity):
            del former.processes[process.identity]
        self._owners[process.identity] = owner
        owner.processes[process.identity] = process
        self._link.send(messages.Owned(process.identity, owner.name, owner.scope))

    def _starter(self, process: ProcessInfo, parent: ProcessInfo | None) -> Owner:
        if parent and not processes.is_helper(parent):
            return self._owners[parent.identity]
        if process.parent == self._root != self._link.pid:  # an orphan
            for identity, owner in self._owners.items():
                if owner not in self._running and self._may_descend(process, owner.processes[identity]):
                    return owner
        return self._running[-1]

    def _may_descend(self, orphan: ProcessInfo, other: ProcessInfo) -> bool:
        if self._own is None or processes.is_helper(other):
            return False
        if orphan.session == other.session != self._own.session or orphan.group == other.group != self._own.group:
            return True
        # A server's children inherit the name of the test during which the server was started.
        test = processes.variable(orphan.pid, CURRENT_TEST)
        return bool(test) and test != _environ.get(CURRENT_TEST) and test == processes.variable(other.pid, CURRENT_TEST)

    def _reassign(self, owner: Owner) -> None:
        for fixture in self._shared[::-1]:
            if not (own := list(owner.processes.values())):
                return
            held = pids_within(fixture.objects(), {each.pid for each in own})
            for each in processes.families(own, lambda each: each.pid in held):  # noqa: B023
                self._assign(each, fixture)

    def _survivors(self, owner: Owner) -> list[ProcessInfo]:
        begun = Real.monotonic()
        while True:
            current = (processes.find(pid) for pid, _ in owner.processes)
            left = _without_helpers([each for each in current if each and each.identity in owner.processes])
            busy = any(each.state in ("running", "in the kernel") for each in left)
            if not left or Real.monotonic() - begun > (_BUSY_EXIT_PATIENCE if busy else _EXIT_PATIENCE):
                return left
            Real.sleep(0.005)
            self._running.append(owner)  # a daemon may still be detaching
            self.leave(owner)


def _without_helpers(own: list[ProcessInfo]) -> list[ProcessInfo]:
    """Leave out multiprocessing's helpers and open pools, which last as long as the interpreter by design."""
    workers = open_pool_workers() if own else set()
    pooled = {each.pid for each in processes.families(own, lambda each: each.pid in workers)}
    return [each for each in own if each.pid not in pooled and not processes.is_helper(each)]
