"""What an agent does to its own process, on any POSIX system."""

from __future__ import annotations

import faulthandler
import resource
import signal
import sys

from ..posix.descriptors import out_of_the_way as out_of_the_way
from ..posix.inside import stdout_is_closed as stdout_is_closed
from ..posix.inside import unlinked_file
from ..real import Real
from .library import ask
from .processes import control

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

anonymous_file = unlinked_file

_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024  # of ru_maxrss
_getrusage = resource.getrusage  # before a test patches it
_last = (-1, 0)  # the page faults so far, and the resident size then


def on_interrupt(handler: Callable[[], None]) -> None:
    signal.signal(control.interrupt_signal, lambda *_: handler())


def dump_stacks_on_request(descriptor: int) -> None:
    faulthandler.register(control.stack_signal, file=descriptor)


def allow_tracing_by(pid: int) -> None:
    """There is no portable way."""


def own_memory() -> tuple[int, int]:
    """psutil is slow to ask, and a process cannot grow without page faults."""
    global _last
    used = _getrusage(resource.RUSAGE_SELF)
    peak, faults = used.ru_maxrss * _PEAK_UNIT, used.ru_minflt + used.ru_majflt
    if not 0 < _last[0] <= faults < _last[0] + 64:
        _last = faults, ask(Real.getpid(), lambda process: process.memory_info().rss, peak)
    return _last[1], max(_last[1], peak)


def own_cpu_times() -> tuple[float, float]:
    return sum(Real.times()[:4]), 0.0
