"""How `proctor.testing` reaches the run's record. It looks this module up in `sys.modules`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .plain import plain
from .real import Real

if TYPE_CHECKING:
    from .watch import Watch

scratch: str | None = None  # a directory with the life of a --private one; it may not exist yet
_watch: Watch | None = None


def attach(watch: Watch) -> None:
    global scratch, _watch
    scratch, _watch = watch.orders["scratch"], watch


def emit(what: str, **facts: str | float | None) -> None:
    if _watch is not None:
        _watch.link.send("seen", what, Real.monotonic(), plain(facts))
