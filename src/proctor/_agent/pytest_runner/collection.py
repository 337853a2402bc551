"""Follows collection, narrows it to the modules asked for, and describes the tests to the supervisor."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any, Literal

import pytest

from ..._protocol import messages
from ..agent import Agent
from ..plain import plain, text_of
from . import internals, ordering, reports
from .adapters import timeout, xdist

_MARKS = frozenset({"proctor", "timeout", "xdist_group", "xfail"})


class _Listed(BaseException):
    """Ends a collection that was only to list the modules."""


class Collection:
    """A module is known by its path relative to the root directory, as in a test's id."""

    __name__ = "proctor-collection"

    def __init__(self, agent: Agent) -> None:
        self._agent, self._start = agent, agent.start
        self._only: set[Path] | None = None
        self._only_and_parents: set[Path] = set()
        self._listing = agent.start.collects != "all"  # test modules are found, but not imported
        self._modules: dict[str, list[pytest.File]] = {}
        self._current: str | None = None
        self._collected: list[pytest.Item] = []
        self._deselected: list[str] = []
        self._strangers: dict[str, pytest.Item] = {}
        self._failed_before: dict[str, Any] = {}
        self._by_name: dict[str, pytest.Item] | None = None
        self._complete = False
        self.on_demand = False  # modules are imported as the supervisor asks for them
        self.errors = 0
        self.reported: set[str] = set()  # the collectors that did not pass
        self.items: list[pytest.Item] = []  # as described: a test's position is its index here

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self._config = config

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        config, start = session.config, self._start
        if cache := getattr(config, "cache", None):
            self._failed_before = cache.get("cache/lastfailed", {})
        if start.modules is not None:
            self._only = {Path(os.path.normpath(config.rootpath / module)) for module in start.modules}
            self._only_and_parents = self._only | {folder for path in self._only for folder in path.parents}
        if start.collects == "on demand" and any("::" in arg for arg in config.args):
            self._listing = False  # only pytest's own collection can pick tests out of a module
        if self._only is not None or start.lost_modules or self._listing:
            config.args = list(dict.fromkeys(filter(None, map(self._narrowed, config.args))))
        try:
            return (yield)
        except _Listed:
            return True
        finally:
            self._agent.announce_module(None)

    def _narrowed(self, arg: str) -> str:
        """An argument as this session can take it: a name within a module that is not collected would not be found."""
        config, location = self._config, arg.partition("::")[0]
        path = Path(os.path.normpath(config.invocation_params.dir / location))
        if config.option.pyargs and not path.exists():
            dotted = (".".join(each.with_suffix("").parts) for each in self._only or ())
            wanted = self._only is None or any(name.endswith(location) for name in dotted)
            return arg if wanted and not self._listing else location
        if self._only is not None and path not in self._only_and_parents:
            return ""
        return location if self._listing or self._name(path) in self._start.lost_modules else arg

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._config.rootpath).replace(os.sep, "/")

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if self._only is not None and collection_path not in self._only_and_parents else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        if isinstance(collector, pytest.Session):
            return (yield)
        self._current = self._name(collector.path)
        with self._agent.collecting(self._current):
            return (yield)

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_pass_over(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if isinstance(collector, pytest.Session) or (name := self._current) is None:
            return None
        if name in self._start.lost_modules:
            reports.OwnStatuses.register(self._config)
            return reports.lost_module(collector.nodeid, self._start.lost_modules[name])
        if isinstance(collector, pytest.File):
            if self._only is not None and collector.path not in self._only:
                return pytest.CollectReport(collector.nodeid, "passed", None, [])
            files = self._modules.setdefault(name, [])
            if self._listing:
                files.append(collector)  # there are two for a module with doctests
                return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._agent.saw_failure |= report.failed
        if not report.passed:
            self.reported.add(report.nodeid)
        if reports.verdict_of(report) or self._complete or self._current is None:
            return  # it is proctor's own, or is being replayed
        self.errors += report.failed
        # A module that failed in the last run and now collects is news too, for `--lf`.
        if not report.passed or (report.nodeid in self._failed_before and not self._listing):
            self._agent.send_module_report(reports.module_message(self._current, report, self._config))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._deselected += (text_of(item.nodeid) for item in items)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Generator[None]:
        if self._start.collects != "all" and not self.on_demand:
            self._agent.announce_module(None)
            needs_all = not self._listing or ordering.needs_whole_suite(self._config)
            self._listing = False
            self.on_demand = self._start.collects == "on demand" and not needs_all
            if self._start.collects == "list" or self.on_demand:
                self._agent.link.send(messages.Listed(list(self._modules), needs_all))
                raise _Listed
            items += (item for name in list(self._modules) for item in self._import(session, name))
        self._agent.announce_module(None)
        yield
        self._complete = True

    def _import(self, session: pytest.Session, module: str) -> list[pytest.Item]:
        return [item for file in self._modules.pop(module, ()) for item in session.genitems(file)]

    def listed_file(self, module: str) -> pytest.File | None:
        return next(iter(self._modules.get(module, ())), None)

    def collect_module(self, session: pytest.Session, module: str) -> None:
        """Import a module that was only listed, and pass its tests through the hooks that follow a collection."""
        hook, earlier, failures = self._config.hook, session.items, session.testsfailed
        self._complete = False
        self._agent.follow_imports()
        with internals.recording_collection_warnings(self._config):
            session.items = self._import(session, module)
            hook.pytest_collection_modifyitems(session=session, config=self._config, items=session.items)
            hook.pytest_collection_finish(session=session)
        self.send(session, for_scheduling=True)
        session.items = earlier + session.items
        session.testscollected, session.testsfailed = len(session.items), failures

    # Describing.

    def send(self, session: pytest.Session, for_scheduling: bool) -> None:
        """Send the tests that were collected since the last call."""
        items = list(session.items)
        ranks = {id(item): rank for rank, item in enumerate(self._collected)}
        order = ordering.order_of(self._config, [ranks.get(id(item), -1) for item in items])
        if self._start.selected_elsewhere:  # what a hook dropped here may have been chosen there
            kept = set(map(id, items))
            items += (item for item in self._collected if id(item) not in kept)
        parents: dict[int, tuple[str, bool, str]] = {}
        timed_by_plugin = timeout.keeps_every_timer(self._config)
        described = []
        for item in items:
            parent = item.parent
            if (inherited := parents.get(id(parent))) is None:
                marked = any(mark.name in _MARKS for mark in (parent.iter_markers() if parent else ()))
                scope = text_of(parent.nodeid) if isinstance(parent, pytest.Class) else ""
                inherited = parents[id(parent)] = self._name(item.path), marked or timed_by_plugin, scope
            module, marked, scope = inherited
            marks = _marks(item) if marked or any(mark.name in _MARKS for mark in item.own_markers) else _NO_MARKS
            name, shares = str.__str__(item.nodeid), _shares(item) if for_scheduling else ""
            described.append(messages.CollectedTest(name, module, ranks.get(id(item), -1), *marks, scope, shares))
        self._agent.send_collected(described, self._deselected, order)
        self.items += items
        self._collected, self._deselected, self._by_name = [], [], None

    def add(self, item: pytest.Item) -> int:
        """Number a test that a plugin runs though this process was not given it."""
        self.note_stranger(item)
        return self._agent.tracker.numbering.add(item, text_of(item.nodeid), self._name(item.path))

    def note_stranger(self, item: pytest.Item) -> None:
        """So that `find` knows an item that a plugin has made or runs by itself."""
        self._strangers[item.nodeid] = item

    def find(self, name: str) -> pytest.Item | None:
        if self._by_name is None:
            self._by_name = {item.nodeid: item for item in self.items}
        return self._by_name.get(name) or self._strangers.get(name)


_NO_MARKS: tuple[Any, timeout.Limit | None, bool, str] = ((), None, False, "")


def _marks(item: pytest.Item) -> tuple[Any, timeout.Limit | None, bool, str]:
    own = tuple(plain((mark.args, dict(mark.kwargs))) for mark in item.iter_markers("proctor"))
    timed_by_plugin = timeout.is_timed_by_plugin(item)
    return own, None if timed_by_plugin else timeout.marked(item), timed_by_plugin, xdist.group_of(item)


def _shares(item: pytest.Item) -> Literal["", "module", "suite"]:
    """How far the fixtures reach that running this test out of order would rebuild."""
    varied = getattr(getattr(item, "callspec", None), "params", ())
    found: Literal["", "module"] = ""
    for fixture in internals.shared_fixtures(item):
        if fixture.scope == "package" or (fixture.scope == "session" and fixture.argname in varied):
            return "suite"
        if fixture.scope != "session":
            found = "module"
    return found
