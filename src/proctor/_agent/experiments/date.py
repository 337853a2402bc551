"""`--pin-date`: starts the wall clock of `time` and `datetime` at another moment, from which it goes on ticking.

Monotonic clocks, files' times, extension modules and child processes keep the real time.
"""

from __future__ import annotations

import ctypes
import datetime
import functools
import gc
import time
from collections.abc import Callable
from typing import Any

from .base import Context


def start(moment: str, context: Context) -> None:
    """`moment` is in ISO format, and local unless it has an offset."""
    offset = datetime.datetime.fromisoformat(moment).timestamp() - time.time()
    real_time = time.time

    def now() -> float:
        return real_time() + offset

    real_localtime = time.localtime
    _replace("time", lambda real: real() + offset)
    _replace("time_ns", lambda real: real() + round(offset * 1e9))
    for name in ("localtime", "gmtime", "ctime"):
        _replace(name, lambda real, seconds=None: real(now() if seconds is None else seconds))
    _replace("asctime", lambda real, *when: real(*(when or [real_localtime(now())])))
    _replace("strftime", lambda real, form, *when: real(form, *(when or [real_localtime(now())])))
    if (wall := getattr(time, "CLOCK_REALTIME", None)) is not None:
        _replace("clock_gettime", lambda real, clock: real(clock) + offset * (clock == wall))
        _replace("clock_gettime_ns", lambda real, clock: real(clock) + round(offset * 1e9) * (clock == wall))

    utc = datetime.timezone.utc
    _replace_method(datetime.date, "today", lambda cls: cls.fromtimestamp(now()))
    _replace_method(datetime.datetime, "now", lambda cls, tz=None: cls.fromtimestamp(now(), tz))
    _replace_method(datetime.datetime, "utcnow", lambda cls: cls.fromtimestamp(now(), utc).replace(tzinfo=None))


def _replace(name: str, fake: Callable[..., Any]) -> None:
    setattr(time, name, _Function(getattr(time, name), fake))


class _Function:
    """Like a built-in function, and unlike a Python one, it does not become a method as a class's attribute."""

    def __init__(self, real: Callable[..., Any], fake: Callable[..., Any]) -> None:
        functools.update_wrapper(self, real)
        self._real, self._fake = real, fake

    def __call__(self, *args: Any) -> Any:
        return self._fake(self._real, *args)

    def __reduce__(self) -> str:
        return self._real.__name__


def _replace_method(cls: type, name: str, method: Callable[..., Any]) -> None:
    """Changes the built-in class itself. A subclass in its place would break `type(x) is`, pickles and C extensions."""
    method.__name__, method.__qualname__ = name, f"{cls.__name__}.{name}"
    [attributes] = gc.get_referents(cls.__dict__)  # the dict behind the read-only view
    attributes[name] = classmethod(method)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))
