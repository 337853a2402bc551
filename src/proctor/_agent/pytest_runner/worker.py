"""A session that runs the tests it is handed. As a scout it only lists the modules."""

from __future__ import annotations

import traceback
from collections.abc import Generator

import pytest

from ..feed import Feed
from ..plain import plain, text_of
from ..watch import Watch
from . import internals, neighbours
from .collection import Collection
from .observer import Observer


class Worker:
    __name__ = "proctor-worker"

    def __init__(self, watch: Watch, collection: Collection, observer: Observer) -> None:
        self._watch, self._link = watch, watch.link
        self._collection = collection
        self._feed = Feed(watch)
        self._running = False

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
        result = yield
        self._link.send("up")
        return result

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
        collection, config = self._collection, session.config
        try:
            if self._watch.orders["role"] == "scout":
                self._link.send("listed", list(collection.modules), neighbours.selects_over_whole_suite(config))
                return True
            session.testsfailed, config.option.maxfail = 0, self._maxfail
            self._link.send("collected", collection.describe(session, for_scheduling=True), collection.deselected)
            internals.choose_teardown_late(session, self._next_item)
            self._work(session)
            return True
        finally:
            self._running = False
            self._link.send("done")

    def _work(self, session: pytest.Session) -> None:
        __tracebackhide__ = True
        items, feed = self._collection.items, self._feed
        while (index := feed.take()) is not None:
            item, likely = items[index], feed.likely_next()
            self._tear_down_for(item)
            # A guess, for plugins that look at it; the teardown itself learns the truth when it begins.
            guess = None if feed.ends_here else items[(index + 1) % len(items) if likely is None else likely]
            self._running = True
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=guess)
            self._running = False
            if session.shouldfail or session.shouldstop:
                kind = "shouldfail" if session.shouldfail else "shouldstop"
                self._link.send("stopping", kind, text_of(getattr(session, kind)), None)
                break
        self._tear_down_for(None)

    def _next_item(self, given: pytest.Item | None) -> pytest.Item | None:
        if given is None or not self._running or self._link.forked:
            return given
        index = self._feed.choose_next()
        return None if index is None else self._collection.items[index]

    def _tear_down_for(self, item: pytest.Item | None) -> None:
        """Does nothing unless another test has come than the last teardown was told of."""
        try:
            internals.tear_down_for(self._session, item)
        except (KeyboardInterrupt, pytest.exit.Exception):
            raise
        except BaseException:
            self._link.send("error", "a fixture failed in its teardown, between tests", traceback.format_exc())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None]:
        output = session.config.workeroutput  # type: ignore[attr-defined]
        output |= {"exitstatus": int(exitstatus), "shouldfail": session.shouldfail, "shouldstop": session.shouldstop}
        try:
            return (yield)
        finally:
            self._link.send("output", plain(output))
