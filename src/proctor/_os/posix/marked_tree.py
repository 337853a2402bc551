"""Finds a process's descendants where orphans do not stay below it."""

from __future__ import annotations

from ..process_info import Identity, ProcessInfo, parents_first
from ..real import Real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

PID_REUSE = 5.0  # seconds, in which no system goes through all of its pids


class MarkedTree:
    """A process is a member if it bears the tree's mark, was seen as one before, or has a member for its parent.

    So is one in a group or session that a member led, since a group's number is not reused while anyone is in it.
    """

    def __init__(
        self,
        root: ProcessInfo,
        started_since: Callable[[int], list[ProcessInfo]],
        is_marked: Callable[[ProcessInfo], bool],
    ) -> None:
        self._root, self._started_since, self._is_marked = root, started_since, is_marked
        self.known: set[Identity] = {root.identity}
        self._groups: dict[int, float] = {}  # each with when it was last known to be ours

    def add_group(self, leader: int) -> None:
        """For a child that has not been reaped, or only just, in case it led a group."""
        self._groups[leader] = Real.monotonic()

    def members(self) -> list[ProcessInfo]:
        """The root too, while it lives."""
        now, others = Real.monotonic(), {each.pid: each for each in self._started_since(self._root.identity[1])}
        reused = {pid for pid, each in others.items() if each.identity not in self.known}
        groups = {group for group, seen in self._groups.items() if now - seen < PID_REUSE and group not in reused}
        found: dict[int, ProcessInfo] = {}
        new = [each for each in others.values() if each.identity in self.known or self._is_marked(each)]
        while True:
            for each in new:
                found[each.pid] = others.pop(each.pid)
                if each.identity != self._root.identity:  # its group may hold the rest of a shell's pipeline
                    groups.add(each.pid)
            if not (new := list(_related(others.values(), found, groups))):
                break
        self.known = {self._root.identity, *(each.identity for each in found.values())}
        self._groups = {
            group: now for each in found.values() for group in (each.group, each.session) if group in groups
        }
        return parents_first(found.values(), self._root.pid)

    def descendants(self) -> list[ProcessInfo]:
        return [each for each in self.members() if each.identity != self._root.identity]


def _related(others: Iterable[ProcessInfo], members: dict[int, ProcessInfo], groups: set[int]) -> Iterable[ProcessInfo]:
    for each in others:
        parent = members.get(each.parent)
        if (parent and parent.identity[1] <= each.identity[1]) or each.group in groups or each.session in groups:
            yield each
