"""File descriptors: moving them, locking them and waiting on them."""

from __future__ import annotations

import fcntl
import select

from ..real import Real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_HIGH_DESCRIPTOR = 200
_LONGEST_WAIT = 3600.0  # seconds; poll() overflows on a huge timeout


def out_of_the_way(descriptor: int) -> int:
    """Move a descriptor above the numbers that tests expect to get, or put things on."""
    try:
        moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _HIGH_DESCRIPTOR)
    except OSError:
        return descriptor
    Real.close(descriptor)
    return moved


def lock(descriptor: int, *, shared: bool, wait: bool) -> bool:
    """False if another lock is in the way. Raises OSError where the file system has no locks."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


def unlock(descriptor: int) -> None:
    """Closing is not enough where a fork may have copied the descriptor."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def read_at(descriptor: int, offset: int, size: int) -> bytes:
    """Without moving the position, which another process may share."""
    return Real.pread(descriptor, size, offset)


def wait(readers: Iterable[int], writers: Iterable[int], timeout: float) -> set[int]:
    """Those that are ready, or closed by their peer, as soon as one is."""
    events = dict.fromkeys(readers, select.POLLIN)
    for descriptor in writers:
        events[descriptor] = events.get(descriptor, 0) | select.POLLOUT
    poller = Real.poll()
    for descriptor, mask in events.items():
        if descriptor >= 0:
            poller.register(descriptor, mask)
    return {descriptor for descriptor, _ in poller.poll(max(0.0, min(timeout, _LONGEST_WAIT)) * 1000)}
