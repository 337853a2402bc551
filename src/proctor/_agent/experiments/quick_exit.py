"""Spares an experiment the searches for garbage at its end, which take as long as all the rest of a short run."""

from __future__ import annotations

import atexit
import gc

from .base import Context, Listener


def start(_: object, context: Context) -> Listener:
    atexit.register(gc.freeze)
    return _QuickExit()


class _QuickExit(Listener):
    def pytest_plugins(self) -> list[object]:
        return [self]

    def pytest_sessionfinish(self) -> None:
        gc.freeze()
