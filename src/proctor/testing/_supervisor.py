"""The line to proctor's record of the run, and the clock. Without proctor, nobody listens."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from proctor._os.real import Real


def now() -> float:
    """It keeps passing in a test that freezes or mocks time."""
    return Real.monotonic()


def pause(seconds: float) -> None:
    threading.Event().wait(seconds)  # tests mock time.sleep; this yields under gevent just as well


def bridge() -> Any:
    """The module `_agent/bridge.py`, if proctor supervises this process, and otherwise None."""
    return sys.modules.get("_proctor._agent.bridge")


def emit(what: str, **facts: str | float | None) -> None:
    if agent := bridge():
        agent.emit(what, **facts)


@contextmanager
def span(name: str) -> Iterator[None]:
    """Time a part of a test, for `proctor run --timings`. A part that raises is timed too."""
    if not isinstance(name, str):
        raise TypeError(f"a span's name must be a string, not {name!r}")
    started = now()
    try:
        yield
    finally:
        emit("span", name=name, duration=now() - started)
