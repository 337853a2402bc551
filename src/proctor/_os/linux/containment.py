"""Containment by subreapers: however a process detaches, it stays below its keeper, or else below the supervisor."""

from __future__ import annotations

import os

from ..keeper_messages import Exited, Launch, Setup
from ..posix.spawn import Children
from ..posix.spawn import keeper_setup as keeper_setup
from ..posix.spawn import reap_keeper as reap_keeper
from ..posix.spawn import spawn_keeper as spawn_keeper
from ..process_info import ProcessInfo
from .processes import descendants

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def adopt_orphans() -> bool:
    from . import libc

    return libc.become_subreaper()


def follow_tree(keeper: ProcessInfo) -> Callable[[], list[ProcessInfo]]:
    """For an owner that adopts no orphans: a function that finds the keeper's tree even after it has been killed."""
    import resource

    from . import marks

    try:
        if mark := marks.new_mark():
            resource.prlimit(keeper.pid, marks.RLIMIT_LOCKS, mark)
    except OSError:
        mark = None
    return marks.marked_tree(keeper, mark).descendants


class Container:
    """A keeper's tree, as the keeper itself sees it."""

    def __init__(self, line: int, setup: Setup) -> None:
        adopt_orphans()
        self._children = Children(line, setup)
        self._cpus = os.sched_getaffinity(0)
        self.wait = self._children.wait

    def spawn(self, launch: Launch) -> int:
        if not launch.cpus:
            return self._children.spawn(launch, {})
        os.sched_setaffinity(0, launch.cpus)  # for the child to inherit
        try:
            return self._children.spawn(launch, {})
        finally:
            os.sched_setaffinity(0, self._cpus)

    def reap(self) -> list[Exited]:
        ended = self._children.reap()
        return [Exited(*each, self.is_empty()) for each in ended]

    def is_empty(self) -> bool:
        """As of the last `reap`."""
        return not self._children.any_left

    def tree(self) -> list[ProcessInfo]:
        return descendants(os.getpid())
