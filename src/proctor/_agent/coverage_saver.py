"""Writes coverage data between tests, so that a crash loses little of it. coverage.py itself writes only at the end."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable
from typing import Any

from .._os.real import Real

_WORK_PER_SAVE = 40  # tests run this many times as long as the last save took, before the next


class CoverageSaver:
    def __init__(self, current: Callable[[], Any]) -> None:
        """`current` gives the `Coverage` object that is measuring."""
        self._current = current
        self._due = 0.0

    def save_if_due(self) -> None:
        began = Real.monotonic()
        if began < self._due:
            return
        # `Coverage.save` would also search for files that never ran, and warn of them. A save that fails, say on a
        # fixture's fake file system, keeps its data for the next.
        with contextlib.suppress(Exception):
            self._current()._collector.flush_data()
        ended = Real.monotonic()
        cost = ended - began
        self._due = ended + min(_WORK_PER_SAVE * cost, max(1.0, 10 * cost))


class OwnCoverage:
    """Under `coverage run -m proctor`, which measures only the supervisor by itself."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        kind = importlib.import_module("coverage").Coverage
        # coverage.py's own support for child processes may have started one already.
        self._own = None if kind.current() else kind(**arguments)
        if self._own:
            # A process that runs none of the project's code, such as the lead beside workers, has nothing to warn of.
            quiet = [*self._own.get_option("run:disable_warnings"), "no-data-collected", "module-not-imported"]
            self._own.set_option("run:disable_warnings", quiet)
            self._own.start()
        measuring = kind.current()
        self.saver = CoverageSaver(lambda: measuring)

    def stop(self) -> None:
        if self._own:
            self._own.stop()
            self._own.save()
