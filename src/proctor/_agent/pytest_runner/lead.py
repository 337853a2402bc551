"""The session that reports. In a serial run it also runs the tests; otherwise it replays the workers' reports."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator

import pytest

from ..watch import Watch
from . import internals, neighbours, xdist_roles
from .collection import Collection
from .observer import Observer
from .replay import Replay
from .setup import facts_about


class Lead:
    __name__ = "proctor-lead"

    def __init__(self, watch: Watch, collection: Collection, observer: Observer) -> None:
        self._watch, self._link, self._orders = watch, watch.link, watch.orders
        self._collection, self._observer = collection, observer
        self._environment = dict(os.environ)
        self._workers, self._dist = 0, "load"
        self._own: list[pytest.Item] | None = None
        self._delegates = False

    @pytest.hookimpl(trylast=True)  # but ahead of xdist's, which was registered later
    def pytest_configure(self, config: pytest.Config) -> None:
        self._workers, self._dist = xdist_roles.take_workers(config, self._orders["cpus"])
        if self._orders["isolated"]:
            self._workers = self._workers or 1
        if config.option.collectonly or self._orders["lists_only"]:
            self._workers = 0
        if self._workers:
            xdist_roles.become_controller(config, self._workers, self._dist)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        self._screen = internals.Screen(session.config)
        self._replay = Replay(self._watch, session, self._screen, self._workers)
        if self._orders["successor"]:
            self._screen.mute()  # up to the culprit, all has been shown
            neighbours.keep_unused_snapshots(session.config)
        elif self._workers > 1:
            self._screen.interleave()
        result = yield
        if self._orders["successor"]:
            self._screen.count_time_from(self._orders["elapsed"])
        # As under xdist, workers get the environment that the conftests have made here.
        changes = {name: value for name, value in os.environ.items() if self._environment.get(name) != value}
        changes.pop("PYTEST_VERSION", None)
        facts = {**facts_about(session.config), "workers": self._workers, "dist": self._dist, "environment": changes}
        self._link.send("facts", facts)
        self._link.send("up")
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        return True if self._workers else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None]:
        if self._orders["narrows"] and self._collection.complete and sys.exc_info()[0] is None:
            self._select(session)  # early, so that the count of collected tests shows it
        return (yield)

    def _select(self, session: pytest.Session) -> None:
        tests = self._collection.describe(session, for_scheduling=self._orders["narrows"])
        selected, own, may_retry = self._link.ask("collected", tests, [])
        items = self._collection.items
        if selected is not None:
            chosen = set(selected)
            session.config.hook.pytest_deselected(items=[item for at, item in enumerate(items) if at not in chosen])
            session.items[:] = [items[at] for at in selected]
        self._own = session.items if own is None else [items[at] for at in own]
        self._delegates = own is not None
        self._watch.may_retry.update(may_retry)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        try:
            if self._workers:
                return (yield)
            if self._own is None:
                self._select(session)
            return (yield from self._run_serially(session))
        finally:
            self._screen.unmute()
            self._link.send("done")

    def _run_serially(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        assert self._own is not None
        option, everything = session.config.option, session.items
        if self._orders["successor"]:
            # pytest would take the failures so far, a module's crash among them, for errors in collection.
            option.continue_on_collection_errors |= not self._collection.errors
            self._play(live=False)
            self._screen.unmute()
        session.items = [] if self._orders["lists_only"] else self._own
        try:
            result = yield
        finally:
            session.items = everything
        if (self._delegates or self._watch.retries_asked) and not option.collectonly and self._link.ask("delegate")[0]:
            neighbours.keep_unused_snapshots(session.config)
            self._play(live=False)
        return result

    @pytest.hookimpl(tryfirst=True, specname="pytest_runtestloop")
    def pytest_replay_all(self, session: pytest.Session) -> bool | None:
        __tracebackhide__ = True
        if not self._workers:
            return None
        self._screen.show_progress(False)
        try:
            self._play(live=True)
        finally:
            if self._orders["isolated"]:
                neighbours.join_snapshot_reports(session.config)
        if (errors := self._replay.errors) and not session.config.option.continue_on_collection_errors:
            raise session.Interrupted(f"{errors} error{'s' * (errors != 1)} during collection")
        return True

    def _play(self, live: bool) -> None:
        __tracebackhide__ = True
        self._observer.replaying = True
        try:
            self._replay.play(live)
        finally:
            self._observer.replaying = False
