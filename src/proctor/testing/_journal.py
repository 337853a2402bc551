"""The line to proctor's record of the run. Without proctor, nobody listens."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from proctor.testing._clock import now

_BRIDGE = "_proctor_agent.bridge"


def emit(what: str, **facts: str | float | None) -> None:
    if bridge := sys.modules.get(_BRIDGE):
        bridge.emit(what, **facts)


def worker_scratch() -> str | None:
    """A directory that the supervisor keeps for this worker, and removes however the worker ends."""
    return getattr(sys.modules.get(_BRIDGE), "scratch", None)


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
