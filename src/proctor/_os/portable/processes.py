"""Finding processes through psutil, by their parents, their groups and a mark in their environment."""

from __future__ import annotations

import os
import resource
import signal

from ..posix.control import Control
from ..posix.marked_tree import PID_REUSE, MarkedTree
from ..process_info import Identity, ProcessInfo
from ..real import Real
from .library import ask, psutil
from .library import command as command
from .library import variable as variable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from psutil import Process

MARKS_VARIABLE = "PROCTOR_TREES"  # a word for each tree that a process is in

_STATES = {"running": "running", "disk-sleep": "in the kernel", "stopped": "stopped", "tracing-stop": "stopped"}
_ENDED = "ended"
_getpgid, _getsid, _getrusage = os.getpgid, os.getsid, resource.getrusage  # before a test patches them


def _describe(process: Process) -> ProcessInfo:
    # psutil's own key for a process. Unlike create_time(), it does not change when the system's clock is set.
    start = round(process._ident[1] * 1e6)  # type: ignore[attr-defined]
    with process.oneshot():
        if (status := process.status()) in ("zombie", "dead"):
            return ProcessInfo((process.pid, start), 0, 0, 0, "", _ENDED)
        parent = process.ppid()
        try:
            name = process.name()
        except Exception:  # for a long name psutil reads the command line, which macOS may refuse in several ways
            name = ""
    group, session = _getpgid(process.pid), _getsid(process.pid)
    return ProcessInfo((process.pid, start), parent, group, session, name, _STATES.get(status, "sleeping"))


def read(pid: int) -> ProcessInfo | None:
    """A zombie is found too."""
    return ask(pid, _describe, None)


def find(pid: int) -> ProcessInfo | None:
    """None unless it is alive."""
    found = read(pid)
    return found if found and found.state != _ENDED else None


def is_dying(pid: int) -> bool:
    return find(pid) is None


def _pids() -> list[int]:
    try:
        return psutil.pids()
    except Exception:  # see `ask`
        return []


class _Table:
    """Remembers when each process began, and its marks, since asking about all of them takes long."""

    def __init__(self) -> None:
        self._starts: dict[int, int] = {}
        self._marks: dict[Identity, list[str]] = {}
        self._looked = 0.0

    def started_since(self, start: int) -> list[ProcessInfo]:
        if Real.monotonic() - self._looked > PID_REUSE:
            self._starts, self._marks = {}, {}
        self._looked, before, starts, found = Real.monotonic(), self._starts, {}, []
        for pid in _pids():
            if before.get(pid, start) < start:
                starts[pid] = before[pid]
            elif each := find(pid):
                starts[pid] = each.identity[1]
                found += [each] * (each.identity[1] >= start)
        self._starts = starts
        self._marks = {identity: marks for identity, marks in list(self._marks.items()) if identity[0] in starts}
        return found

    def marks(self, process: ProcessInfo) -> list[str]:
        # In the middle of an exec, the environment reads as empty.
        if process.identity not in self._marks and (env := ask(process.pid, lambda each: each.environ(), None)):
            self._marks[process.identity] = env.get(MARKS_VARIABLE, "").split()
        return self._marks.get(process.identity, [])


_table = _Table()
_trees: dict[Identity, MarkedTree] = {}


def mark_of(root: ProcessInfo) -> str:
    return "{}-{}".format(*root.identity)


def marks_variable(mark: str) -> dict[str, str]:
    """For a child of this process, which stays in this process's trees too."""
    return {MARKS_VARIABLE: " ".join([*Real.variable(MARKS_VARIABLE, "").split(), mark])}


def marked_tree(root: ProcessInfo, mark: str) -> MarkedTree:
    return MarkedTree(root, _table.started_since, lambda each: mark in _table.marks(each))


def tree_of(root: ProcessInfo) -> MarkedTree:
    if root.identity not in _trees:
        _trees[root.identity] = marked_tree(root, mark_of(root))
    return _trees[root.identity]


def descendants(root: int) -> list[ProcessInfo]:
    """The live processes below `root`, each after its parent. For a keeper, with the orphans that can be found."""
    found = find(root)
    return tree_of(found).descendants() if found else []


class Births:
    """Tells cheaply that nothing has been born below `root`, which is this process or one above it."""

    def __init__(self, root: int) -> None:
        found = find(root)
        self._tree = tree_of(found) if found else None
        self._at_first = len(self._tree.members()) if self._tree else 0
        self._reaped = _getrusage(resource.RUSAGE_CHILDREN)
        self._pids: list[int] = []
        self._has_children = _child_detector()

    def any_since_last_time(self) -> bool:
        if self._tree is None:
            return False
        is_alone = not self._has_children() and len(self._tree.known) <= self._at_first
        reaped, self._reaped = self._reaped, _getrusage(resource.RUSAGE_CHILDREN)
        if is_alone and reaped == self._reaped:
            return False
        before, self._pids = self._pids, _pids()
        return before != self._pids


def _child_detector() -> Callable[[], bool]:
    """A function that tells whether this process has a child, dead or alive, without reaping one."""
    flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
    if waitid := getattr(os, "waitid", None):

        def has_children() -> bool:
            try:
                waitid(os.P_ALL, 0, flags)
            except ChildProcessError:
                return False
            return True

        return has_children
    import ctypes  # on macOS, Python has waitid only from 3.13

    libc, answer = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    return lambda: libc.waitid(os.P_ALL, 0, answer, flags) == 0


def send(process: ProcessInfo, *signals: int) -> None:
    if (current := find(process.pid)) and current.identity == process.identity:
        try:
            for number in signals:
                Real.kill(process.pid, number)
        except (ProcessLookupError, PermissionError):
            pass


# macOS has no real-time signals, and these two are the least used of the rest.
control = Control(send, descendants, signal.SIGURG, signal.SIGIO)
