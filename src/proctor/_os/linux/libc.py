"""The system calls that Python has no function for. ctypes is slow to import, so import this only when it is needed."""

import ctypes
import os

_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
_PR_GET_CHILD_SUBREAPER = 37
_PR_SET_PTRACER = 0x59616D61
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434  # the same on every architecture but Alpha and MIPS, which refuse them
_SIGSET_WORDS = 128 // ctypes.sizeof(ctypes.c_ulong)

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _prctl(option: int, value: int) -> bool:
    return bool(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))) == 0)


def knows_subreapers() -> bool:
    answer = ctypes.c_int()
    return _prctl(_PR_GET_CHILD_SUBREAPER, ctypes.addressof(answer))


def become_subreaper() -> bool:
    """From now on, orphans among this process's descendants become its children."""
    return _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def set_ptracer(pid: int) -> None:
    _prctl(_PR_SET_PTRACER, pid)


def set_name(name: str) -> None:
    _libc.prctl(_PR_SET_NAME, name.encode(), *map(ctypes.c_ulong, (0, 0, 0)))


def pidfd_open(pid: int) -> int:
    return _checked(_libc.syscall(*map(ctypes.c_long, (_PIDFD_OPEN, pid, 0))))


def pidfd_send_signal(pidfd: int, number: int) -> None:
    _checked(_libc.syscall(*map(ctypes.c_long, (_PIDFD_SEND_SIGNAL, pidfd, number, 0, 0))))


def memfd_create(name: str) -> int:
    close_on_exec = 1
    return _checked(_libc.memfd_create(name.encode(), close_on_exec))


def signalfd(signals: list[int]) -> int:
    """A descriptor from which these blocked signals can be read, each with its origin."""
    mask = (ctypes.c_ulong * _SIGSET_WORDS)()
    for number in signals:
        _libc.sigaddset(mask, int(number))
    return _checked(_libc.signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK))
