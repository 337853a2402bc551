"""The part of an experiment that must happen inside the tests' process.

It serves `why`, `hunt`, and the options of `run` that reproduce what they find. The supervisor describes the experiment
in a plain dict. Each key below turns on one module, whose `start` is given that key's value.
"""

from __future__ import annotations

import importlib
from typing import Any

from .base import Context, Listener

# In the order in which they are called before a test: `state` looks around before the test is seeded and watched.
_MODULES = (
    *("variables", "limits", "switch_interval", "date", "listing_order", "ports", "quick_exit"),
    *("state", "seeds", "activity"),
)


class Experiment:
    def __init__(self, listeners: list[Listener]) -> None:
        self._listeners = listeners
        self.pytest_plugins: list[object] = [plugin for each in listeners for plugin in each.pytest_plugins()]

    def before_test(self, test_id: str, test: object) -> None:
        for listener in self._listeners:
            listener.before_test(test_id)

    def after_test(self, test_id: str, test: object) -> None:
        for listener in self._listeners:
            listener.after_test(test_id)


def start(spec: dict[str, Any], runner: str) -> Experiment:
    """Call before any of the user's code is imported. Raises ValueError for what this system cannot do."""
    context = Context(spec, runner)
    started = [
        importlib.import_module(f".{name}", __name__).start(spec[name], context) for name in _MODULES if name in spec
    ]
    return Experiment([listener for listener in started if listener is not None])
