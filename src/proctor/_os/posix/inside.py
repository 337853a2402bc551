"""What a process can do to itself on any POSIX system."""

import os
import select

from ..directories import short_temp_directory
from ..real import Real


def unlinked_file() -> int:
    path = os.path.join(short_temp_directory(), f"proctor-{os.urandom(8).hex()}")
    descriptor = Real.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    return descriptor


def stdout_is_closed() -> bool:
    """Whether its reader has gone, as `head` does."""
    poller = Real.poll()
    poller.register(1, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll(0))
