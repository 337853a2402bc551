"""Writes coverage data between tests, so that a crash loses little of it. coverage.py itself writes only at the end."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable
from typing import Any

from .._os.real import Real

_SAVING_SHARE = 0.025  # of the time, that may go on saving after every test
_FIRST_ALLOWANCE = 0.05  # seconds of saving, before that share has earned any


class CoverageSaver:
    """It saves after each test while that is cheap enough, and otherwise about once a second."""

    def __init__(self, current: Callable[[], Any]) -> None:
        """`current` gives the `Coverage` object that is measuring."""
        self._current = current
        self._allowance = _FIRST_ALLOWANCE
        self._saved_at = self._cost = 0.0

    def save_if_due(self) -> None:
        began = Real.monotonic()
        waited = began - self._saved_at
        if self._allowance + waited * _SAVING_SHARE < self._cost and waited < max(1.0, 10 * self._cost):
            return
        with contextlib.suppress(Exception):  # as on a fixture's fake file system; the data stays for the next save
            _flush(self._current()._collector)
        is_first, self._saved_at = not self._saved_at, Real.monotonic()
        if not is_first:  # which makes the file, and says nothing of what the others cost
            self._cost = self._saved_at - began
            self._allowance = max(0.0, self._allowance + waited * _SAVING_SHARE - self._cost)


def _flush(collector: Any) -> None:
    """`Coverage.save` would also search for files that never ran, and warn of them."""
    if not hasattr(collector, "_clear_data"):
        collector.flush_data()
        return
    # Older versions forget everything afterwards, even the lines that other threads have run during the save.
    saved = [(lines, lines.copy()) for lines in list(collector.data.values())]
    collector._clear_data = lambda: [lines.difference_update(known) for lines, known in saved]
    try:
        collector.flush_data()
    finally:
        del collector._clear_data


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
