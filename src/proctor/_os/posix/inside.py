"""What a process can do to itself on any POSIX system."""

import os

from ..real import Real


def unlinked_file() -> int:
    path = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"proctor-{os.urandom(8).hex()}")
    descriptor = Real.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    return descriptor


def stdout_is_closed() -> bool:
    """Whether its reader has gone, as `head` does."""
    poller = Real.poll()
    poller.register(1, 0)  # errors are reported without being asked for
    return bool(poller.poll(0))
