"""Finds all that a child started, without making the test's process a subreaper.

A process can leave its parent, its session and its environment behind, but it inherits its resource limits. Linux
has not enforced the limit on file locks since 2.4.25, so a huge random value there marks a family and changes nothing.
"""

import os
import resource
import signal
from collections.abc import Callable

from proctor._agent import procfs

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
        root = procfs.stat(pid)
        self._born = root.start if root else 0
        self._known = {root.identity} if root else set()
        self._mark = mark

    def members(self) -> list[procfs.Stat]:
        young = [each for each in map(procfs.stat, procfs.numbered("/proc")) if each and each.start >= self._born]
        children: dict[int, list[procfs.Stat]] = {}
        for each in young:
            children.setdefault(each.parent, []).append(each)
        waiting = [each for each in young if each.identity in self._known or self._is_marked(each.pid)]
        found: dict[int, procfs.Stat] = {}
        while waiting:
            if (each := waiting.pop()).pid not in found:
                found[each.pid] = each
                waiting += [child for child in children.get(each.pid, []) if child.start >= each.start]
        self._known |= {each.identity for each in found.values()}  # one without the mark may soon be an orphan
        return [each for each in found.values() if each.alive]

    def end(self, grace: float, rest: Callable[[float], object]) -> None:
        """TERM, and after `grace` KILL. `rest` passes the time between looks."""
        for seconds in procfs.ending(self.members, lambda: grace):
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
    line = procfs.read(f"/proc/{pid}/stat")
    if not line or not (process := procfs.Stat(pid, line)).alive:
        return True
    return process.state != "Z" and bool(int(line.rpartition(b")")[2].split()[6]) & _EXITING)
