"""A session that runs the tests which it is handed."""

from __future__ import annotations

import traceback
from collections.abc import Generator
from typing import Any

import pytest

from ..._protocol import commands, messages
from ..agent import Agent
from ..plain import plain, text_of
from ..work_queue import QueuedTest, WorkQueue
from . import internals
from .collection import Collection


class Worker:
    __name__ = "proctor-worker"

    def __init__(self, agent: Agent, collection: Collection) -> None:
        self._agent, self._link = agent, agent.link
        self._collection = collection
        self._queue = WorkQueue(agent)
        self._running: pytest.Item | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        self._session = session
        self._screen = internals.Screen(session.config)
        # The reporter stays: plugins ask it things, and pytest fails a test for its subtests only as it is shown.
        self._screen.mute()
        self._screen.interleave()
        self._screen.show_progress(False)
        # Whether errors in collection stop the run is not for one worker to say.
        self._maxfail, session.config.option.maxfail = session.config.option.maxfail, 0
        yield
        self._agent.send_ready()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_exception_interact(self) -> Generator[None]:
        if self._session.config.getoption("usepdb", False):
            self._screen.unmute()  # the debugger shows the failure through it
        try:
            return (yield)
        finally:
            self._screen.mute()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        __tracebackhide__ = True
        try:
            if self._agent.start.collects != "list":
                session.testsfailed, session.config.option.maxfail = 0, self._maxfail
                if not self._collection.on_demand:
                    self._collection.send(session, for_scheduling=True)
                internals.choose_teardown_late(session, self._next_node)
                self._work(session)
            return True
        finally:
            self._running = None
            self._link.send(messages.Closing())

    def _work(self, session: pytest.Session) -> None:
        __tracebackhide__ = True
        tracker = self._agent.tracker
        while not tracker.ends_run and (work := self._queue.take()) is not None:
            if isinstance(work, commands.Collect):
                session.config.option.maxfail = 0
                self._collection.collect_module(session, work.module)
                session.config.option.maxfail = self._maxfail
                continue
            self._run(work)
            if (session.shouldfail or session.shouldstop) and not tracker.ends_run:
                reason = text_of(session.shouldfail or session.shouldstop)
                self._link.send(messages.Stopping("shouldfail" if session.shouldfail else "shouldstop", reason, None))
                break
        self._tear_down_for(None)

    def _run(self, queued: QueuedTest) -> None:
        __tracebackhide__ = True
        items = self._collection.items
        item, likely = items[queued.position], self._queue.guess_next()
        self._tear_down_for(item)
        self._agent.tracker.numbering.assign(item, queued.test)
        # A guess, for plugins that look at it. The teardown itself learns the truth when it begins.
        guess = items[(queued.position + 1) % len(items) if likely is None else likely]
        self._running = item
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=None if self._queue.is_exhausted else guess)
        self._running = None

    def _next_node(self, given: pytest.Item | None) -> Any:
        """The node whose fixtures, and whose parents' fixtures, the teardown keeps."""
        if given is None or self._running is None or self._link.forked:
            return given
        match self._queue.choose_next():
            case QueuedTest(position=position) | commands.Hint(position=int(position)):
                return self._collection.items[position]
            case commands.Hint():
                return self._running
            case commands.Collect(module=module):
                return self._collection.listed_file(module) or self._session
        return None

    def _tear_down_for(self, item: pytest.Item | None) -> None:
        """Does nothing unless another test has come than the last teardown was told of."""
        try:
            internals.tear_down_for(self._session, item)
        except (KeyboardInterrupt, pytest.exit.Exception):
            raise
        except BaseException:
            detail = "a fixture failed in its teardown, between tests"
            self._link.send(messages.FixtureError(detail, traceback.format_exc()))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None]:
        output = vars(session.config)["workeroutput"]
        output |= {"exitstatus": int(exitstatus), "shouldfail": session.shouldfail, "shouldstop": session.shouldstop}
        try:
            return (yield)
        finally:
            self._link.send(messages.WorkerOutput(plain(output)))
