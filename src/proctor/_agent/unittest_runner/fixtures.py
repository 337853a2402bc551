"""Puts class and module fixtures on the clock, and makes them the owners of the processes that they start."""

from __future__ import annotations

import contextlib
import sys
import unittest
from collections.abc import Callable, Iterator
from typing import Any
from unittest.util import strclass

from ..leaks import Owner
from ..real import Real
from .result import Result

__unittest = True

_STOCK = dict(vars(unittest.TestSuite))


class Fixtures:
    """TestSuite calls four methods before each test. They are replaced, but behave as ever for any other result."""

    def __init__(self, result: Result) -> None:
        self._result: Any = result
        self._watch = result.watch
        self._owners: dict[str, Owner] = {}
        self._module_is_down = False
        methods: dict[str, Callable[..., None]] = {
            "_tearDownPreviousClass": self._tear_down_class,
            "_handleModuleTearDown": self._tear_down_module,
            "_handleModuleFixture": self._change_module,
            "_handleClassSetUp": self._set_up_class,
        }
        for name, method in methods.items():
            setattr(unittest.TestSuite, name, self._for_own_result(name, method))

    def _for_own_result(self, name: str, method: Callable[..., None]) -> Callable[..., None]:
        def replaced(suite: unittest.TestSuite, *arguments: Any) -> None:
            if arguments[-1] is self._result:
                method(lambda: _STOCK[name](suite, *arguments), *arguments[:-1], suite=suite)
            else:
                _STOCK[name](suite, *arguments)

        return replaced

    @property
    def _previous(self) -> Any:
        return self._result._previousTestClass

    def _tear_down_class(self, stock: Callable[[], None], test: Any, suite: Any) -> None:
        if self._previous not in (None, type(test)):
            with self._tearing_down("Class", strclass(self._previous)):
                stock()

    def _tear_down_module(self, stock: Callable[[], None], suite: Any) -> None:
        if self._previous is not None and not self._module_is_down:
            with self._tearing_down("Module", self._previous.__module__):
                stock()

    def _change_module(self, stock: Callable[[], None], test: Any, suite: Any) -> None:
        name = type(test).__module__
        if self._previous is not None and self._previous.__module__ == name:
            self._result.begin(test)
            return
        suite._handleModuleTearDown(self._result)
        self._result.begin(test)
        self._module_is_down = True  # the stock method would tear it down again
        try:
            if not self._set_up("Module", name, stock, lambda: vars(sys.modules.get(name, sys)).values()):
                self._result._moduleSetUpFailed = True
        finally:
            self._module_is_down = False

    def _set_up_class(self, stock: Callable[[], None], test: Any, suite: Any) -> None:
        kind, result = type(test), self._result
        is_new = kind is not self._previous and not result._moduleSetUpFailed
        if is_new and not self._set_up("Class", strclass(kind), stock, lambda: vars(kind).values()):
            kind._classSetupFailed = True
        if result._moduleSetUpFailed or getattr(kind, "_classSetupFailed", False):
            result.inherit_setup_outcome()

    def _set_up(self, scope: str, of: str, stock: Callable[[], None], belongings: Callable[[], Any]) -> bool:
        """Returns false, without trying, for a fixture that has ended one process after another."""
        name, watch = f"setUp{scope} ({of})", self._watch
        if reason := watch.orders["hopeless_fixtures"].get(name):
            self._result.addError(unittest.suite._ErrorHolder(name), (RuntimeError, RuntimeError(reason), None))  # type: ignore[attr-defined]
            return False
        owner = self._owners[scope] = Owner(name)
        owner.belongings = belongings
        with self._working(name, "setup", owner):
            stock()
        watch.leaks.add_wide(owner)
        return True

    @contextlib.contextmanager
    def _tearing_down(self, scope: str, of: str) -> Iterator[None]:
        self._watch.leaks.settle_claims()
        if self._result.phase != "teardown":
            self._result.enter("teardown")
        owner = self._owners.pop(scope, None) or Owner(f"tearDown{scope} ({of})")
        with self._working(f"tearDown{scope} ({of})", "teardown", owner):
            yield

    @contextlib.contextmanager
    def _working(self, name: str, stage: str, owner: Owner) -> Iterator[None]:
        watch, pid = self._watch, Real.getpid()
        watch.link.send("fixture", name, stage)
        watch.leaks.enter(owner)
        try:
            yield
        finally:
            watch.leave_if_forked(pid, None)
            watch.leaks.leave(owner, ended=stage == "teardown")
            watch.link.send("fixture", name, None)
