"""Puts class and module fixtures on the clock, and makes them the owners of the processes that they start."""

from __future__ import annotations

import sys
import unittest
from collections.abc import Callable
from typing import Any, Literal
from unittest.util import strclass

from ..._protocol import messages
from ..agent import Agent
from ..leaks import Owner
from ..tracker import Timeout
from .result import Result

__unittest = True

_ErrorHolder = vars(unittest.suite)["_ErrorHolder"]


class Fixtures:
    """TestSuite calls four methods before each test. They are replaced, but behave as ever for any other result."""

    def __init__(self, agent: Agent, result: Result) -> None:
        self._result: Any = result
        self._start, self._link, self._leaks, self._tracker = agent.start, agent.link, agent.leaks, agent.tracker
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
        stock = getattr(unittest.TestSuite, name)

        def replaced(suite: unittest.TestSuite, *arguments: Any) -> None:
            if arguments[-1] is self._result:
                method(lambda: stock(suite, *arguments), *arguments[:-1], suite=suite)
            else:
                stock(suite, *arguments)

        return replaced

    @property
    def _previous(self) -> Any:
        return self._result._previousTestClass

    def _tear_down_class(self, stock: Callable[[], None], test: Any, suite: Any) -> None:
        if self._previous not in (None, type(test)):
            self._tear_down(self._previous, stock)

    def _tear_down_module(self, stock: Callable[[], None], suite: Any) -> None:
        if self._previous is not None and not self._module_is_down:
            self._tear_down(self._previous.__module__, stock)

    def _change_module(self, stock: Callable[[], None], test: Any, suite: Any) -> None:
        name = type(test).__module__
        if self._previous is not None and self._previous.__module__ == name:
            self._result.begin(test)
            return
        suite._handleModuleTearDown(self._result)
        self._result.begin(test)
        self._module_is_down = True  # the stock method would tear it down again
        try:
            if not self._set_up(name, stock):
                self._result._moduleSetUpFailed = True
        finally:
            self._module_is_down = False

    def _set_up_class(self, stock: Callable[[], None], test: Any, suite: Any) -> None:
        kind, result = type(test), self._result
        is_new = kind is not self._previous and not result._moduleSetUpFailed
        if is_new and not self._set_up(kind, stock):
            kind._classSetupFailed = True
        if result._moduleSetUpFailed or getattr(kind, "_classSetupFailed", False):
            result.inherit_fixture_report()

    # In these, `of` is a class, or a module's name.

    def _set_up(self, of: type | str, stock: Callable[[], None]) -> bool:
        """Returns false if it timed out, or, without trying, if it has ended one process after another."""
        name = _title("setUp", of)
        if reason := self._start.hopeless_fixtures.get(name):
            self._result.addError(_ErrorHolder(name), (RuntimeError, RuntimeError(reason), None))
            return False
        owner = self._owners[name] = Owner(name, "module")
        owner.objects = lambda: vars(sys.modules.get(of, sys) if isinstance(of, str) else of).values()
        in_time = self._run(name, "setup", of, owner, stock)
        self._leaks.add_shared(owner)
        return in_time

    def _tear_down(self, of: type | str, stock: Callable[[], None]) -> None:
        name = _title("tearDown", of)
        self._leaks.reassign_to_shared()
        self._result.enter("teardown")
        owner = self._owners.pop(_title("setUp", of), Owner(name, "module"))
        self._run(name, "teardown", of, owner, stock)

    def _run(
        self, name: str, phase: Literal["setup", "teardown"], of: type | str, owner: Owner, stock: Callable[[], None]
    ) -> bool:
        self._link.send(messages.FixtureStarted(name, phase))
        self._tracker.in_shared_teardown = phase == "teardown"
        self._leaks.enter(owner)
        try:
            self._result.call_interruptibly(stock)
        except Timeout:  # unittest expects only an Exception here, so it has neither reported nor cleaned up
            self._result.addError(_ErrorHolder(name), sys.exc_info())
            self._clean_up(name, of)
            return False
        finally:
            self._tracker.in_shared_teardown = False
            self._leaks.leave(owner, ended=phase == "teardown")
            self._link.send(messages.FixtureFinished())
        return True

    def _clean_up(self, name: str, of: Any) -> None:
        try:
            unittest.case.doModuleCleanups() if isinstance(of, str) else of.doClassCleanups()
        except Exception:
            self._result.addError(_ErrorHolder(name), sys.exc_info())


def _title(action: str, of: type | str) -> str:
    return f"{action}Module ({of})" if isinstance(of, str) else f"{action}Class ({strclass(of)})"
