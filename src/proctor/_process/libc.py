"""The two system calls that Python has no function for."""

import ctypes
import os

_PR_SET_CHILD_SUBREAPER = 36
_SIGSET_WORDS = 128 // ctypes.sizeof(ctypes.c_ulong)

_libc = ctypes.CDLL(None, use_errno=True)


def become_subreaper() -> bool:
    """From now on, orphans among this process's descendants become its children."""
    return bool(_libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0)


def signalfd(signals: list[int]) -> int:
    """A descriptor from which these blocked signals can be read, each with its origin."""
    mask = (ctypes.c_ulong * _SIGSET_WORDS)()
    for number in signals:
        _libc.sigaddset(mask, int(number))
    descriptor: int = _libc.signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "cannot read signals from a descriptor")
    return descriptor
