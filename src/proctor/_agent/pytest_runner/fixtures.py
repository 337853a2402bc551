"""Makes each fixture the owner of the processes that it starts, and tells the supervisor of the long-lived ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator
from typing import Any

import pytest

from ..._os.real import Real
from ..._protocol import messages
from ..agent import Agent
from ..leaks import Owner
from ..plain import text_of
from . import internals


class Fixtures:
    __name__ = "proctor-fixtures"

    def __init__(self, agent: Agent) -> None:
        self._start, self._link, self._leaks, self._tracker = agent.start, agent.link, agent.leaks, agent.tracker

    def pytest_configure(self, config: pytest.Config) -> None:
        if self._start.hopeless_fixtures:
            config.pluginmanager.register(_HopelessFixtures(self._start.hopeless_fixtures))
        if self._start.timings:
            config.pluginmanager.register(_FixtureTimer(self._link.send))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any], request: Any) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if internals.stands_for_parameter(fixturedef):
            return (yield)
        if fixturedef.scope != "function":
            return (yield from self._set_up_shared(fixturedef, request))
        owner = self._tracker.own_fixture(text_of(fixturedef.argname))
        self._leaks.enter(owner)
        try:
            return (yield)
        finally:
            self._leaks.leave(owner)

    def _set_up_shared(self, fixture: pytest.FixtureDef[Any], request: Any) -> Generator[None, object, object]:
        __tracebackhide__ = True
        link, leaks, name = self._link, self._leaks, text_of(fixture.argname)
        owner = Owner(name, "session" if fixture.scope == "session" else "module")
        owner.objects = lambda: internals.fixture_objects(fixture)

        def begin_teardown() -> None:
            self._tracker.in_shared_teardown = True
            link.send(messages.FixtureStarted(name, "teardown"))
            leaks.reassign_to_shared()
            leaks.enter(owner)

        def end_teardown() -> None:
            self._tracker.in_shared_teardown = False
            leaks.leave(owner, ended=True)
            link.send(messages.FixtureFinished())

        leaks.report()  # the same fixture may just have ended for another parameter
        link.send(messages.FixtureStarted(_full_name(fixture, request), "setup"))
        fixture.addfinalizer(end_teardown)  # finalizers run last to first
        leaks.enter(owner)
        try:
            return (yield)
        finally:
            leaks.leave(owner)
            leaks.add_shared(owner)
            fixture.addfinalizer(begin_teardown)
            link.send(messages.FixtureFinished())


class _HopelessFixtures:
    """Without this, a session fixture that always ends its process would do so once for every test."""

    def __init__(self, reasons: dict[str, str]) -> None:
        self._reasons = reasons

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any], request: Any) -> None:
        if fixturedef.scope != "function" and (reason := self._reasons.get(_full_name(fixturedef, request))):
            internals.fail_fixture(fixturedef, request, reason)


class _FixtureTimer:
    """Adds up the time of each fixture's setups and teardowns, for `--timings`."""

    def __init__(self, send: Any) -> None:
        self._send = send
        self._seconds: dict[str, float] = defaultdict(float)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if internals.stands_for_parameter(fixturedef):
            return (yield)
        name, began = text_of(fixturedef.argname), Real.monotonic()

        def start() -> None:
            nonlocal began
            began = Real.monotonic()

        def stop() -> None:
            self._seconds[name] += Real.monotonic() - began

        fixturedef.addfinalizer(stop)
        try:
            return (yield)
        finally:
            stop()
            fixturedef.addfinalizer(start)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        self._send(messages.FixtureDurations(dict(self._seconds)))


def _full_name(fixture: pytest.FixtureDef[Any], request: Any) -> str:
    where = f" of {request.node.nodeid}" if request.node.nodeid else ""
    return f"{fixture.argname}{f'[{request.param_index}]' if hasattr(request, 'param') else ''}{where}"
