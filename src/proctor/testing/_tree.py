"""Finds all that a child started, without making the test's process a subreaper.

A process can leave its parent, its session and its environment behind, but it inherits its resource limits. Linux
has not enforced the limit on file locks since 2.4.25, so a huge random value there marks a family and changes nothing.
"""

import os
import resource
import signal
from collections.abc import Callable

from proctor._os import processes
from proctor._os.linux import procfs
from proctor._os.linux.processes import everyone

Mark = tuple[int, int]  # soft and hard limit; a family within a family keeps the outer one's mark as its hard limit

RLIMIT_LOCKS = 10  # the resource module has no name for it
_SMALLEST_MARK = 1 << 48  # below this, a stranger might bear the same value by chance
_EXITING = 0x4 | 0x400  # PF_EXITING and PF_SIGNALED
_HARMLESS = (signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH)
_STOPPING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


def new_mark() -> Mark | None:
    """None where an administrator has set a low limit, which leaves only parenthood to go by."""
    hard = resource.getrlimit(RLIMIT_LOCKS)[1]
    ceiling = hard if hard >= 0 else 1 << 62
    if ceiling < 2 * _SMALLEST_MARK:
        return None
    value = ceiling // 2 + int.from_bytes(os.urandom(8), "big") % (ceiling // 2)
    return value, hard if hard >= 0 else value


class Family:
    """A child that has just been started, the processes that bear its mark, and all below those."""

    def __init__(self, pid: int, mark: Mark | None) -> None:
        root = processes.find(pid)
        self._born = root.identity[1] if root else 0
        self._known = {root.identity} if root else set()
        self._mark = mark

    def members(self) -> list[processes.ProcessInfo]:
        young = [each for each in everyone() if each.identity[1] >= self._born]
        children: dict[int, list[processes.ProcessInfo]] = {}
        for each in young:
            children.setdefault(each.parent, []).append(each)
        waiting = [each for each in young if each.identity in self._known or self._is_marked(each.pid)]
        found: dict[int, processes.ProcessInfo] = {}
        while waiting:
            if (each := waiting.pop()).pid not in found:
                found[each.pid] = each
                waiting += [child for child in children.get(each.pid, []) if child.identity[1] >= each.identity[1]]
        self._known |= {each.identity for each in found.values()}  # one without the mark may soon be an orphan
        return list(found.values())

    def end(self, grace: float, rest: Callable[[float], object]) -> None:
        """TERM, and after `grace` KILL. `rest` passes the time between looks."""
        for seconds in processes.terminate(self.members, lambda: grace):
            rest(seconds)

    def _is_marked(self, pid: int) -> bool:
        if self._mark is None:
            return False
        limits = procfs.read(f"/proc/{pid}/limits").partition(b"Max file locks")[2]
        return b"%d" % self._mark[0] in limits.split()[:2]


def is_dying(pid: int) -> bool:
    """Whether a process is gone or has been sent a fatal signal, which may take effect well after kill() returned."""
    status = dict(line.partition(b":\t")[::2] for line in procfs.read(f"/proc/{pid}/status").splitlines())
    masks = (int(status.get(name, b"0"), 16) for name in (b"SigPnd", b"ShdPnd", b"SigBlk", b"SigIgn", b"SigCgt"))
    own, shared, blocked, ignored, caught = masks
    spared = blocked | ignored | caught | sum(1 << (number - 1) for number in _HARMLESS + _STOPPING)
    if (own | shared) & ~spared and not status[b"State"].startswith((b"T", b"t")):
        return True
    fields = procfs.stat(pid)
    if not fields or not processes.find(pid):
        return True
    return fields[3] != b"Z" and bool(int(fields[9]) & _EXITING)
