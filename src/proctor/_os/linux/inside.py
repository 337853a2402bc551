"""What an agent does to its own process, on Linux."""

from __future__ import annotations

import faulthandler
import os
import resource
import signal

from ..posix.descriptors import out_of_the_way as out_of_the_way
from ..posix.inside import stdout_is_closed as stdout_is_closed
from ..posix.inside import unlinked_file
from ..real import Real
from . import procfs
from .processes import control

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

YAMA = "/proc/sys/kernel/yama/ptrace_scope"

_FEW_FAULTS = 4  # one may bring a page of 2 MB
_getrusage = resource.getrusage  # before a test patches it
_last_reading = (0, 0)  # the page faults so far, and the resident size then


def on_interrupt(handler: Callable[[], None]) -> None:
    """Have `processes.interrupt` run `handler` in the main thread."""
    signal.signal(control.interrupt_signal, lambda *_: handler())


def dump_stacks_on_request(descriptor: int) -> None:
    faulthandler.register(control.stack_signal, file=descriptor)


def allow_tracing_by(pid: int) -> None:
    """Under Yama's scope 1, py-spy may read this process only if it descends from a process named like this."""
    if procfs.read(YAMA).strip() == b"1":
        try:
            from . import libc
        except ImportError:  # a Python without ctypes
            return
        libc.set_ptracer(pid)


def anonymous_file() -> int:
    """A file without a name, in memory where possible, so that it works on a full disk."""
    try:
        if hasattr(os, "memfd_create"):
            return os.memfd_create("proctor")
        from . import libc  # conda's Pythons are built against an older C library

        return libc.memfd_create("proctor")
    except (AttributeError, ImportError, OSError):
        return unlinked_file()


def own_memory() -> tuple[int, int]:
    """Bytes resident now, and at the most so far. /proc is slow to ask, and a process cannot grow without faults."""
    global _last_reading
    used = _getrusage(resource.RUSAGE_SELF)
    faults = used.ru_minflt + used.ru_majflt
    if not 0 < _last_reading[0] <= faults < _last_reading[0] + _FEW_FAULTS:
        pages = procfs.read("/proc/self/statm").split()
        _last_reading = faults, int(pages[1]) * procfs.PAGE if pages else 0
    return _last_reading[1], max(_last_reading[1], used.ru_maxrss * 1024)


def own_cpu_times() -> tuple[float, float]:
    """Seconds run, with the children that were waited for, and seconds spent waiting for a CPU."""
    waited = procfs.read("/proc/self/schedstat").split()[1:2]
    return sum(Real.times()[:4]), int(waited[0]) / 1e9 if waited else 0.0
