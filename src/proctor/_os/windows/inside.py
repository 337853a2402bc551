"""What an agent does to its own process, on Windows.

The supervisor's requests are named events. The system's own thread pool waits for them, so no Python thread is added.
"""

import _thread
import ctypes
import faulthandler
import os
import signal
from collections.abc import Callable
from ctypes.wintypes import HANDLE

from ..directories import short_temp_directory
from ..real import Real
from . import api
from .control import event_name

_FOR_EVER = 0xFFFF_FFFF
_SPARE_SIGNAL = signal.SIGILL  # of the seven that Python takes here, the one that no program has a handler for

_callbacks: list[object] = []  # ctypes frees one that nothing refers to


def _on_request(request: str, action: Callable[[], object]) -> None:
    identity = Real.getpid(), api.process_times(api.GetCurrentProcess())[0]
    event = api.CreateEvent(None, False, False, event_name(request, identity))
    _callbacks.append(callback := api.WaitCallback(lambda *_: action()))
    api.RegisterWait(HANDLE(), event, callback, None, _FOR_EVER, 0)


def on_interrupt(handler: Callable[[], None]) -> None:
    """The handler runs between two bytecodes, or in a sleep. A wait for a lock, a socket or a child goes on."""
    set_c_handler = ctypes.CDLL("ucrtbase").signal
    set_c_handler.restype, set_c_handler.argtypes = ctypes.c_void_p, (ctypes.c_int, ctypes.c_void_p)
    previous = set_c_handler(_SPARE_SIGNAL, None)
    signal.signal(_SPARE_SIGNAL, lambda *_: handler())
    set_c_handler(_SPARE_SIGNAL, previous)  # a real illegal instruction must still be a crash
    sleep_breaker = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("_PyOS_SigintEvent", ctypes.pythonapi))()

    def deliver(number: signal.Signals) -> None:
        _thread.interrupt_main(number)
        api.SetEvent(sleep_breaker)

    _on_request("interrupt", lambda: deliver(_SPARE_SIGNAL))
    _on_request("ctrl-c", lambda: deliver(signal.SIGINT))


def dump_stacks_on_request(descriptor: int) -> None:
    """This needs the GIL."""
    _on_request("stack", lambda: faulthandler.dump_traceback(descriptor))


def allow_tracing_by(pid: int) -> None:
    """A user's processes may read each other."""


def anonymous_file() -> int:
    path = os.path.join(short_temp_directory(), f"proctor-{os.urandom(8).hex()}")
    return Real.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_BINARY | os.O_TEMPORARY)


def out_of_the_way(descriptor: int) -> int:
    return descriptor


def own_memory() -> tuple[int, int]:
    counters = api.MemoryCounters()
    api.GetProcessMemoryInfo(api.GetCurrentProcess(), counters, ctypes.sizeof(counters))
    return counters.now, counters.peak


def own_cpu_times() -> tuple[float, float]:
    return sum(Real.times()[:4]), 0.0


def stdout_is_closed() -> bool:
    """Only a write would tell."""
    return False
