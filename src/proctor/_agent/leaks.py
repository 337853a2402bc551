"""Knows which test or fixture started each process, and which processes outlast their owners."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from . import procfs
from .holders import pids_within
from .real import Real

if TYPE_CHECKING:
    from .link import Link
    from .procfs import Identity

_SETTLE = 0.06  # seconds that a process gets to act on a signal that it was just sent
_SETTLE_BUSY = 0.5  # the same for one that is still running: it may be on its way out, on a busy machine
_TEST_VARIABLE = "PYTEST_CURRENT_TEST"


def is_helper(process: procfs.Stat) -> bool:
    """Whether it is one of multiprocessing's, which live as long as their interpreter by design."""
    words = procfs.command(process.pid)
    text = " ".join(words)
    if "multiprocessing.forkserver import main" in text:
        return procfs.command(process.parent) != words  # the server's children look just like it
    return "resource_tracker import main" in text


class Owner:
    """A test, a fixture, or the session itself (without a name, or with that of a module being imported)."""

    __slots__ = ("belongings", "name", "processes")

    def __init__(self, name: str | None) -> None:
        self.name = name
        self.processes: dict[Identity, procfs.Stat] = {}
        self.belongings: Callable[[], Iterable[object]] = tuple  # of a wide fixture: what it has made


class _Births:
    """Tells cheaply that no process has been born, by the last pid in /proc/loadavg."""

    def __init__(self) -> None:
        self._file, self._last = -1, b""
        try:
            genuine = os.stat("/proc/loadavg").st_dev == os.stat("/proc/self").st_dev  # containers may fake it
            if genuine and procfs.read("/proc/loadavg").split()[-1] != b"0":
                self._file = os.open("/proc/loadavg", os.O_RDONLY)
        except (OSError, IndexError):
            pass

    def any_since_last_time(self) -> bool:
        try:
            last = Real.pread(self._file, 100, 0).rpartition(b" ")[2]
        except OSError:
            return True
        moved, self._last = last != self._last, last
        return moved or not last


class Leaks:
    def __init__(self, link: Link, keeper: int, ends_them: bool) -> None:
        self.session = Owner(None)
        self._link = link
        self._ends_them = ends_them
        self._births = _Births()
        self._own = procfs.stat(link.pid)
        self._root = keeper if any(each.pid == link.pid for each in procfs.descendants(keeper)) else link.pid
        self._outsiders = {each.identity for each in procfs.descendants(self._root)}  # wrappers, templates, this one
        self._acting = [self.session]
        self._wide: list[Owner] = []
        self._ended: list[Owner] = []
        self._owners: dict[Identity, Owner] = {}

    def enter(self, owner: Owner) -> None:
        """What starts from now on is `owner`'s."""
        self._look()
        self._acting.append(owner)

    def leave(self, owner: Owner, ended: bool = False) -> None:
        self._look()
        if owner in self._acting:
            self._acting.remove(owner)
        if ended:
            if owner in self._wide:
                self._wide.remove(owner)
            if owner.processes:
                self._ended.append(owner)

    def add_wide(self, owner: Owner) -> None:
        """A fixture that lasts longer than a test is up."""
        self._wide.append(owner)

    def settle_claims(self) -> None:
        """Give the wide fixtures what tests started through them."""
        self._look()
        for owner in (*self._acting[1:], *self._ended):
            if owner not in self._wide:
                self._hand_over(owner)

    def judge(self) -> None:
        """Report what the owners that have ended left behind."""
        while self._ended:
            owner = self._ended.pop(0)
            self._hand_over(owner)
            if left := self._survivors(owner):
                message = ("leak", owner.name, [each.identity for each in left])
                if self._ends_them:
                    self._link.ask(*message)
                else:
                    self._link.send(*message)

    def _look(self) -> None:
        if not self._births.any_since_last_time() or self._link.forked:
            return
        tree = {each.pid: each for each in procfs.descendants(self._root) if each.identity not in self._outsiders}
        for identity in self._owners.keys() - {each.identity for each in tree.values()}:
            del self._owners.pop(identity).processes[identity]
        for each in tree.values():
            if each.identity not in self._owners:
                self._assign(each, self._starter(each, tree.get(each.parent)))

    def _assign(self, process: procfs.Stat, owner: Owner) -> None:
        if former := self._owners.get(process.identity):
            del former.processes[process.identity]
        self._owners[process.identity] = owner
        owner.processes[process.identity] = process
        self._link.send("owned", process.identity, owner.name)

    def _starter(self, process: procfs.Stat, parent: procfs.Stat | None) -> Owner:
        if parent and not is_helper(parent):
            return self._owners[parent.identity]
        if process.parent == self._root != self._link.pid:  # an orphan
            for identity, owner in self._owners.items():
                if owner not in self._acting and self._related(process, owner.processes[identity]):
                    return owner
        return self._acting[-1]

    def _related(self, orphan: procfs.Stat, other: procfs.Stat) -> bool:
        """Whether an orphan shows signs of descent from `other`."""
        if self._own is None or is_helper(other):
            return False
        if orphan.session == other.session != self._own.session or orphan.group == other.group != self._own.group:
            return True
        # A server hands down the name of the test during which it was started.
        mark = procfs.variable(orphan.pid, _TEST_VARIABLE)
        if not mark or mark == Real.variable(_TEST_VARIABLE.encode()):
            return False
        return mark == procfs.variable(other.pid, _TEST_VARIABLE)

    def _hand_over(self, owner: Owner) -> None:
        for fixture in self._wide[::-1]:
            if not (own := list(owner.processes.values())):
                return
            held = pids_within(fixture.belongings(), {each.pid for each in own})
            for each in procfs.families(own, lambda each: each.pid in held):  # noqa: B023
                self._assign(each, fixture)

    def _survivors(self, owner: Owner) -> list[procfs.Stat]:
        begun = Real.monotonic()
        while True:
            current = (procfs.stat(pid) for pid, _ in owner.processes)
            left = [each for each in current if each and each.alive and each.identity in owner.processes]
            left = [each for each in left if not is_helper(each)]
            patience = _SETTLE_BUSY if any(each.state in "RD" for each in left) else _SETTLE
            if not left or Real.monotonic() - begun > patience:
                return left
            Real.sleep(0.005)
            self._acting.append(owner)  # a daemon may still be detaching
            self.leave(owner)
