"""Locks on open files, and reading at a place."""

import ctypes
import msvcrt
import os

from . import api

_FAIL_AT_ONCE, _EXCLUSIVE = 0x1, 0x2
_LOCK_VIOLATION = 33


def _far_byte() -> api.Overlapped:
    """Windows forbids reading what is locked, so the lock lies beyond the end of any file."""
    return api.Overlapped(offset_high=1 << 30)


def lock(descriptor: int, *, shared: bool, wait: bool) -> bool:
    flags = (0 if shared else _EXCLUSIVE) | (0 if wait else _FAIL_AT_ONCE)
    locked = api.LockFile(msvcrt.get_osfhandle(descriptor), flags, 0, 1, 0, _far_byte())
    if not locked and ctypes.get_last_error() == _LOCK_VIOLATION:
        return False
    return bool(api.checked(locked))


def unlock(descriptor: int) -> None:
    api.UnlockFile(msvcrt.get_osfhandle(descriptor), 0, 1, 0, _far_byte())


def read_at(descriptor: int, offset: int, size: int) -> bytes:
    """No other process shares the position of a descriptor from `take_file`."""
    msvcrt.setmode(descriptor, os.O_BINARY)
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, size).replace(b"\r\n", b"\n")
