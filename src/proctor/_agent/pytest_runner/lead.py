"""The session that reports. In a serial run it also runs the tests; otherwise it replays the workers' reports."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Callable, Generator

import pytest

from ..._protocol import messages
from ..agent import Agent
from ..plain import plain
from . import internals, junit
from .adapters import Adapters, timeout, xdist
from .collection import Collection
from .observer import Observer
from .replay import Replay
from .session import runs_no_tests


class Lead:
    __name__ = "proctor-lead"  # `proctor._caller` looks for it by this name

    def __init__(self, agent: Agent, collection: Collection, observer: Observer, adapters: Adapters) -> None:
        self._agent, self._link, self._start = agent, agent.link, agent.start
        self._collection, self._observer, self._adapters = collection, observer, adapters
        self._environment = dict(os.environ)
        self._workers, self._dist = 0, "load"
        self._selected: list[pytest.Item] = []  # while `session.items` holds only those that this process is to run
        self._is_closing = False
        self._show_collected: Callable[[], None] = lambda: None

    @pytest.hookimpl(trylast=True)  # but ahead of xdist's, which was registered later
    def pytest_configure(self, config: pytest.Config) -> None:
        self._workers, self._dist = xdist.take_workers(config, self._start.cpus)
        if self._start.isolated:
            self._workers = self._workers or 1
        if config.option.collectonly or self._start.lists_only:
            self._workers = 0
        if self._workers:
            xdist.announce_workers(config, self._workers, self._dist)
            self._observer.runs_tests = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        self._screen = internals.Screen(session.config)
        if self._start.successor:
            self._screen.mute()  # an earlier lead has shown the header
        elif self._workers > 1:
            self._screen.interleave()
        yield
        if self._start.successor:
            self._screen.count_time_from(self._start.elapsed)
        self._controller = xdist.Controller(session.config, self._start, self._workers)
        self._link.send(self._configured(session.config))
        self._agent.send_ready()
        self._replay = Replay(self._agent, session, self._screen, self._controller, self._adapters, self._collection)

    def _configured(self, config: pytest.Config) -> messages.Configured:
        plugins = (plugin for plugin, _ in config.pluginmanager.list_plugin_distinfo())
        seed = getattr(config.option, "randomly_seed", None)
        restarts = getattr(config.option, "maxworkerrestart", None)
        # As under xdist, workers get the environment that the conftests have made here.
        names = sorted({*os.environ, *self._environment} - {"PYTEST_VERSION"})
        changes = [
            (name, os.environ.get(name)) for name in names if os.environ.get(name) != self._environment.get(name)
        ]
        message = messages.Configured(
            root=str(config.rootpath),
            python=sys.version.split()[0],
            sys_path=sys.path,
            workers=self._workers,
            dist=self._dist,
            captures=config.getoption("capture", "no") != "no",
            maxfail=config.getoption("maxfail", 0) or 0,
            continues_after_errors=config.option.continue_on_collection_errors,
            plugins=tuple(plugin.__name__ for plugin in plugins if isinstance(plugin, type(sys))),
            environment=tuple(changes),
            timeout=timeout.configured(config),
            session_timeout=timeout.session_limit(config),
            max_restarts=None if restarts is None else int(restarts),
            ramp=getattr(config.option, "ramp", 0.0) if xdist.is_installed(config) else 0.0,
            has_scheduler=self._controller.scheduler is not None,
            handles_crashes=self._controller.handles_crashes,
            random_seed=seed if isinstance(seed, int) else None,
            collects_all=_collects_all(config),
            run_id=getattr(config.option, "testrunuid", None),
            junit=junit.options(config),
        )
        return messages.Configured(*plain(message))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        if self._start.narrows and not self._workers:  # so that the count of collected tests shows the selection
            self._show_collected = self._screen.postpone_collection_summary(session)
        return True if self._workers else None

    # Other plugins wrap the loop too. Some report and judge after it, and a few run tests of their own there.

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_collection")
    def pytest_after_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        if not self._workers:  # only now, since the wrapper that is registered last is the outermost
            session.config.pluginmanager.register(_LoopWrapper(self._around_other_wrappers))
        return result

    def _around_other_wrappers(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        try:
            self._prepare_loop(session)
            result = yield
            self._end_tests(session, is_stopped=False)
            return result
        finally:
            self._end_tests(session, is_stopped=True)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        tracker = self._agent.tracker
        try:
            result = yield
        except BaseException as error:
            self._end_tests(session, is_stopped=True)
            if tracker.ends_run and isinstance(error, session.Failed):
                return True  # pytest-cov saves and reports only if the loop returns
            raise
        if tracker.is_last_test or not tracker.numbering.has_pending:
            self._end_tests(session, is_stopped=False)
        return result

    def _prepare_loop(self, session: pytest.Session) -> None:
        __tracebackhide__ = True
        own = self._select(session)
        if self._start.successor:
            self._catch_up(session)
        if any(item is following for item, following in itertools.pairwise(own)):
            internals.choose_teardown_late(session, lambda following: following)
        if own != session.items:  # otherwise the list stays: a plugin may hold it, to add to it
            self._selected, session.items = session.items, own

        def leave_the_rest() -> None:
            if self._agent.tracker.is_last_test:
                self._selected = self._selected or session.items[:]
                session.items.clear()  # which ends pytest's loop over it

        self._agent.tracker.after_each.append(leave_the_rest)

    def _end_tests(self, session: pytest.Session, is_stopped: bool) -> None:
        if self._is_closing:
            return
        self._is_closing = True
        session.items = self._selected or session.items
        if not (self._workers or is_stopped) and self._agent.ask_for_successor():
            self._screen.end_line()
            self._screen.mute()
            self._adapters.leave_to_successor(session.config)
        else:
            self._screen.unmute()
        self._link.send(messages.Closing())

    def _select(self, session: pytest.Session) -> list[pytest.Item]:
        """Narrow the session to the run's selection, and return the tests that this process is to run."""
        self._collection.send(session, for_scheduling=self._start.narrows)
        selection, given = self._agent.receive_selection()
        items = self._collection.items
        if selection.positions is not None:
            chosen = set(selection.positions)
            if dropped := [item for at, item in enumerate(session.items) if at not in chosen]:
                session.config.hook.pytest_deselected(items=dropped)
            session.items[:] = [items[at] for at in selection.positions]
        self._show_collected()
        if runs_no_tests(session.config) and not given.tests:
            return session.items
        session.testscollected = selection.total
        for test, position in zip(given.tests, given.positions, strict=True):
            self._agent.tracker.numbering.assign(items[position], test)
        return [] if self._start.lists_only else [items[at] for at in given.positions]

    def _catch_up(self, session: pytest.Session) -> None:
        __tracebackhide__ = True
        # pytest would take the failures so far, a module's crash among them, for errors in collection.
        session.config.option.continue_on_collection_errors |= not self._collection.errors
        caller_listens = session.config.pluginmanager.has_plugin("proctor-caller")  # and must hear of a crash in order
        if self._start.replays or self._adapters.need_earlier_reports or caller_listens:
            self._observer.replaying = True
            try:
                self._replay.play(live=False)
            finally:
                self._observer.replaying = False
        else:
            self._screen.show_progress(False)  # it does not know how many tests are done
        self._screen.unmute()

    @pytest.hookimpl(tryfirst=True, specname="pytest_runtestloop")
    def pytest_replay_workers(self, session: pytest.Session) -> bool | None:
        __tracebackhide__ = True
        if not self._workers:
            return None
        self._screen.show_progress(False)
        self._replay.play(live=True)
        if (errors := self._replay.errors) and not session.config.option.continue_on_collection_errors:
            raise session.Interrupted(f"{errors} error{'s' * (errors != 1)} during collection")
        return True


class _LoopWrapper:
    def __init__(self, wrap: Callable[[pytest.Session], Generator[None, object, object]]) -> None:
        self._wrap = wrap

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        return (yield from self._wrap(session))


def _collects_all(config: pytest.Config) -> bool:
    narrowing = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")
    is_narrowed = any(getattr(config.option, name, None) for name in narrowing)
    return not is_narrowed and config.args_source is not pytest.Config.ArgsSource.ARGS
