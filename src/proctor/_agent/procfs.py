"""Finding and ending processes through /proc. Any process may vanish at any moment, and none of this minds."""

from __future__ import annotations

import os
import signal

from .real import Real

TYPE_CHECKING = False  # keepers import this, and `typing` would slow their start
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    Identity = tuple[int, int]  # a pid and its start time, which together are never reused

KILL_PATIENCE = 10.0  # seconds; only a process stuck inside the kernel outlasts SIGKILL for so long

_KERNEL_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def read(path: str) -> bytes:
    """A file of /proc, or nothing if it is gone or denied."""
    try:
        file = Real.open(path, os.O_RDONLY)
    except OSError:
        return b""
    data = b""
    try:
        while chunk := Real.read(file, 65536):
            data += chunk
    except OSError:
        pass
    finally:
        Real.close(file)
    return data


def numbered(folder: str) -> list[int]:
    try:
        return [int(name) for name in Real.listdir(folder) if name.isdigit()]
    except OSError:
        return []


class Stat:
    """What /proc/PID/stat says."""

    __slots__ = ("alive", "group", "identity", "name", "parent", "pid", "session", "start", "state", "ticks")

    def __init__(self, pid: int, line: bytes) -> None:
        name, _, rest = line.partition(b"(")[2].rpartition(b")")
        fields = rest.split()
        self.pid = pid
        self.name = name.decode(errors="replace")
        self.state = fields[0].decode()
        self.parent, self.group, self.session = map(int, fields[1:4])
        self.ticks = int(fields[11]) + int(fields[12])
        self.start = int(fields[19])
        self.identity = (pid, self.start)
        # A process whose first thread has left looks like a zombie, though its other threads run on.
        self.alive = self.state not in "ZX" or int(fields[17]) > 1


def stat(pid: int) -> Stat | None:
    line = read(f"/proc/{pid}/stat")
    return Stat(pid, line) if line else None


def is_alive(identity: Identity) -> bool:
    found = stat(identity[0])
    return found is not None and found.alive and found.identity == identity


def command(pid: int) -> list[str]:
    return read(f"/proc/{pid}/cmdline").rstrip(b"\0").decode(errors="replace").split("\0")


def variable(pid: int, name: str) -> bytes | None:
    """A variable's value in the environment that the process started with."""
    _, found, rest = (b"\0" + read(f"/proc/{pid}/environ")).partition(b"\0" + name.encode() + b"=")
    return rest.partition(b"\0")[0] if found else None


def _listed_children(pid: int) -> list[Stat]:
    lists = (read(f"/proc/{pid}/task/{thread}/children") for thread in numbered(f"/proc/{pid}/task"))
    stats = (stat(child) for child in dict.fromkeys(int(word) for line in lists for word in line.split()))
    return [each for each in stats if each]


def _scanned_children() -> Callable[[int], list[Stat]]:
    by_parent: dict[int, list[Stat]] = {}
    for each in filter(None, map(stat, numbered("/proc"))):
        by_parent.setdefault(each.parent, []).append(each)
    return lambda pid: by_parent.get(pid, [])


def descendants(root: int) -> list[Stat]:
    """The live processes below `root`, each after its parent."""
    children = _listed_children if _KERNEL_LISTS_CHILDREN else _scanned_children()
    found: dict[int, Stat] = {}
    for _ in range(2):  # the second look finds what was orphaned, and moved to the root, during the first
        waiting = children(root)[::-1]
        while waiting:
            each = waiting.pop()
            # The parent is checked again, since a listed pid may have been given to a stranger before it was read.
            if each.pid not in found and (each.parent == root or each.parent in found):
                found[each.pid] = each
                waiting += children(each.pid)[::-1]
    return [each for each in found.values() if each.alive]


def families(tree: list[Stat], heads: Callable[[Stat], bool]) -> list[Stat]:
    """The members of `tree` that `heads` picks, and all below them."""
    members: dict[int, Stat] = {}
    for each in tree:
        if each.parent in members or heads(each):
            members[each.pid] = each
    return list(members.values())


def send(identity: Identity, *signals: int) -> None:
    """Signal a process, and never another that has taken over its pid."""
    try:
        handle = os.pidfd_open(identity[0])
    except (AttributeError, OSError):  # before Linux 5.3, in some sandboxes and builds of Python, or it is gone
        handle = None
    try:
        for number in signals if is_alive(identity) else ():
            if handle is None:
                Real.kill(identity[0], number)
            else:
                signal.pidfd_send_signal(handle, number)
    except (ProcessLookupError, PermissionError):
        pass
    finally:
        if handle is not None:
            Real.close(handle)


def ending(find: Callable[[], list[Stat]], grace: Callable[[], float]) -> Iterator[float]:
    """End what `find` finds: TERM, the grace period, then KILL. Yields the seconds to sleep between looks.

    What starts during the grace period gets no TERM, for it may be the clean-up that TERM asked for.
    """
    begun = Real.monotonic()
    for each in find():
        send(each.identity, signal.SIGTERM, signal.SIGCONT)
    pause = 0.001
    while (left := find()) and (waited := Real.monotonic() - begun) < grace() + KILL_PATIENCE:
        if waited >= grace():
            for each in left:
                send(each.identity, signal.SIGKILL)
        yield pause
        pause = min(pause * 1.5, 0.02)
