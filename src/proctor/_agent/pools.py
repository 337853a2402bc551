"""Finds the workers of process pools that are still open. Each such pool has a thread that looks after them."""

from __future__ import annotations

import contextlib
import sys
from typing import Any


def open_pool_workers() -> set[int]:
    pids: set[int] = set()
    threading = sys.modules.get("threading")
    for thread in threading.enumerate() if threading else ():
        with contextlib.suppress(AttributeError, RuntimeError, TypeError, ValueError):  # it may be closing just now
            pids.update(_workers(thread))
    return pids


def _workers(thread: Any) -> list[int]:
    if type(thread).__name__ == "_ExecutorManagerThread":  # concurrent.futures, and loky, which joblib bundles
        return [] if thread.is_shutting_down() else list(thread.processes)
    if thread._target.__name__ == "_handle_workers" and thread._state == "RUN":  # multiprocessing.Pool
        members = (each for argument in thread._args if type(argument) is list for each in argument)
        return [each.pid for each in members if hasattr(each, "pid")]
    return []
