"""Finding processes through /proc, and signalling them through pidfds."""

from __future__ import annotations

import os
import signal

from ..posix.control import Control
from ..posix.descriptors import out_of_the_way
from ..process_info import ProcessInfo
from ..real import Real
from . import procfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

KERNEL_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")

_EXITING = 0x4 | 0x400  # PF_EXITING and PF_SIGNALED
_NOT_FATAL = [
    getattr(signal, f"SIG{name}") for name in ("CHLD", "CONT", "URG", "WINCH", "STOP", "TSTP", "TTIN", "TTOU")
]
_ENDED = "ended"
_STATES = {b"R": "running", b"Z": "running", b"D": "in the kernel", b"T": "stopped", b"t": "stopped"}


def read(pid: int) -> ProcessInfo | None:
    """A zombie is found too, with the state `_ENDED`."""
    if not (fields := procfs.stat(pid)):
        return None
    # A process whose first thread has left looks like a zombie, though its other threads run on.
    ended = fields[3] in b"ZX" and int(fields[20]) <= 1
    state = _ENDED if ended else _STATES.get(fields[3], "sleeping")
    parent, group, session = map(int, fields[4:7])
    return ProcessInfo((pid, int(fields[22])), parent, group, session, fields[2].decode(errors="replace"), state)


def find(pid: int) -> ProcessInfo | None:
    """None unless it is alive."""
    found = read(pid)
    return found if found and found.state != _ENDED else None


def is_dying(pid: int) -> bool:
    """Whether it is gone or has been sent a fatal signal, which may take effect well after kill() has returned."""
    status = dict(line.partition(b":\t")[::2] for line in procfs.read(f"/proc/{pid}/status").splitlines())
    masks = (int(status.get(name, b"0"), 16) for name in (b"SigPnd", b"ShdPnd", b"SigBlk", b"SigIgn", b"SigCgt"))
    own, shared, blocked, ignored, caught = masks
    spared = blocked | ignored | caught | sum(1 << (number - 1) for number in _NOT_FATAL)
    if (own | shared) & ~spared and not status[b"State"].startswith((b"T", b"t")):
        return True
    if not (fields := procfs.stat(pid)) or not find(pid):
        return True
    return fields[3] != b"Z" and bool(int(fields[9]) & _EXITING)


def started_since(start: int) -> list[ProcessInfo]:
    return [each for each in map(find, procfs.numbered("/proc")) if each and each.identity[1] >= start]


def command(pid: int) -> list[str]:
    """One empty word if it cannot be read."""
    return procfs.read(f"/proc/{pid}/cmdline").rstrip(b"\0").decode(errors="replace").split("\0")


def variable(pid: int, name: str) -> str | None:
    """A variable's value in the environment that the process started with."""
    _, found, rest = (b"\0" + procfs.read(f"/proc/{pid}/environ")).partition(b"\0" + name.encode() + b"=")
    return os.fsdecode(rest.partition(b"\0")[0]) if found else None


def _listed_children(pid: int) -> list[ProcessInfo]:
    lists = (procfs.read(f"/proc/{pid}/task/{thread}/children") for thread in procfs.numbered(f"/proc/{pid}/task"))
    children = dict.fromkeys(int(word) for line in lists for word in line.split())
    return [each for each in map(read, children) if each]


def _scanned_children() -> Callable[[int], list[ProcessInfo]]:
    by_parent: dict[int, list[ProcessInfo]] = {}
    for each in filter(None, map(read, procfs.numbered("/proc"))):
        by_parent.setdefault(each.parent, []).append(each)
    return lambda pid: by_parent.get(pid, [])


def descendants(root: int) -> list[ProcessInfo]:
    """The live processes below `root`, each after its parent. For a keeper, that is all that it contains."""
    children = _listed_children if KERNEL_LISTS_CHILDREN else _scanned_children()
    found: dict[int, ProcessInfo] = {}
    for _ in range(2):  # the second look finds what was orphaned, and moved to the root, during the first
        waiting = children(root)[::-1]
        while waiting:
            each = waiting.pop()
            # The parent is checked again, since a listed pid may have been given to a stranger before it was read.
            if each.pid not in found and (each.parent == root or each.parent in found):
                found[each.pid] = each
                waiting += children(each.pid)[::-1]
    return [each for each in found.values() if each.state != _ENDED]


class Births:
    """Tells cheaply that no process has been born, by the last pid in /proc/loadavg."""

    def __init__(self, root: int) -> None:
        self._file, self._last = -1, b""
        try:
            genuine = os.stat("/proc/loadavg").st_dev == os.stat("/proc/self").st_dev  # containers may fake it
            if genuine and procfs.read("/proc/loadavg").split()[-1] != b"0":
                self._file = out_of_the_way(os.open("/proc/loadavg", os.O_RDONLY))
        except (OSError, IndexError):
            pass

    def any_since_last_time(self) -> bool:
        try:
            last = Real.pread(self._file, 100, 0).rpartition(b" ")[2]
        except OSError:
            return True
        moved, self._last = last != self._last, last
        return moved or not last


def open_pidfd(pid: int) -> int | None:
    """None before Linux 5.3, in some sandboxes, and for a process that is gone."""
    try:
        if hasattr(os, "pidfd_open"):
            return os.pidfd_open(pid)
        from . import libc  # conda's Pythons are built against an older kernel

        return libc.pidfd_open(pid)
    except (OSError, ImportError):
        return None


def _signal_pidfd(pidfd: int, number: int) -> None:
    if hasattr(signal, "pidfd_send_signal"):
        signal.pidfd_send_signal(pidfd, number)
    else:
        from . import libc

        libc.pidfd_send_signal(pidfd, number)


def send(process: ProcessInfo, *signals: int) -> None:
    """The identity is checked after the pidfd is opened, so the pidfd cannot be a stranger's."""
    pidfd = open_pidfd(process.pid)
    try:
        if (current := find(process.pid)) and current.identity == process.identity:
            for number in signals:
                if pidfd is None:
                    Real.kill(process.pid, number)
                else:
                    _signal_pidfd(pidfd, number)
    except (ProcessLookupError, PermissionError):
        pass
    finally:
        if pidfd is not None:
            Real.close(pidfd)


control = Control(send, descendants, signal.SIGRTMAX - 4, signal.SIGRTMAX - 3)  # numbers that nothing is likely to use
