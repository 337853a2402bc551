"""Containment without the kernel's help: the keeper marks what it starts, and keeps looking at what that starts."""

from __future__ import annotations

import os

from ..keeper_messages import Exited, Launch, Setup
from ..posix import spawn
from ..posix.spawn import keeper_setup as keeper_setup
from ..posix.spawn import reap_keeper as reap_keeper
from ..process_info import ProcessInfo
from . import library, processes, usage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_LOOK_EVERY = 0.25  # seconds; a process that drops its mark must be seen before it also loses its parent and group


def spawn_keeper(script: str, line: int, in_supervisor: bool) -> int:
    processes.find(os.getpid())  # psutil must be loaded by now, for the new process to be new when it is looked at
    pid = spawn.spawn_keeper(script, line, in_supervisor, {library.FOLDER_VARIABLE: library.psutil_folder()})
    usage.note_birth(pid)
    return pid


def adopt_orphans() -> None:
    """There is no subreaper."""


def follow_tree(keeper: ProcessInfo) -> Callable[[], list[ProcessInfo]]:
    return processes.tree_of(keeper).descendants


class Container:
    """A keeper's tree, as the keeper itself sees it."""

    def __init__(self, line: int, setup: Setup) -> None:
        self._children = spawn.Children(line, setup)
        own = processes.find(os.getpid())
        assert own, "psutil cannot be loaded"
        self._tree = processes.tree_of(own)
        self._variables = processes.marks_variable(processes.mark_of(own))
        self._variables[library.FOLDER_VARIABLE] = library.psutil_folder()
        self._members: list[ProcessInfo] = []

    def spawn(self, launch: Launch) -> int:
        return self._children.spawn(launch, self._variables)

    def wait(self, readers: list[int], timeout: float) -> None:
        self._children.wait(readers, timeout if self.is_empty() else min(timeout, _LOOK_EVERY))

    def reap(self) -> list[Exited]:
        ended = self._children.reap()
        for pid, _, _ in ended:
            self._tree.add_group(pid)
        if ended or not self.is_empty():
            self._members = self.tree()
        return [Exited(*each, self.is_empty(), [member.identity for member in self._members]) for each in ended]

    def is_empty(self) -> bool:
        """As of the last `reap`."""
        return not (self._children.any_left or self._members)

    def tree(self) -> list[ProcessInfo]:
        return self._tree.descendants()
