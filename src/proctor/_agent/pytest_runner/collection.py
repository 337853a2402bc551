"""Watches collection, narrows it to the modules asked for, and describes the tests to the supervisor."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..leaks import Owner
from ..marks import add_mark
from ..plain import text_of
from ..real import Real
from ..watch import Watch
from . import internals, reports, timeouts, xdist_roles

_MARKS = frozenset({"proctor", "timeout", "xdist_group", "xfail"})


class Listed(BaseException):
    """Ends a collection that was only to list the modules."""


class Collection:
    """A module is known by its path relative to the root directory, as in a test's id."""

    __name__ = "proctor-collection"

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._link = watch.link
        self._lost: dict[str, str] = watch.orders["lost_modules"]  # those that ended an earlier process, and how
        self._only: set[Path] | None = None
        self._on_the_way: set[Path] = set()
        self._lists_only = watch.orders["role"] == "scout"
        self._current: str | None = None
        self._collected: list[pytest.Item] = []
        self._failed_before: dict[str, Any] = {}
        self.complete = False
        self.errors = 0
        self.modules: dict[str, None] = {}
        self.deselected: list[str] = []
        self.items: list[pytest.Item] = []  # as described; a test is its index here
        self.indexes: dict[int, int] = {}  # by an item's identity
        self._by_name: dict[str, int] | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self._config = config

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        config = session.config
        if cache := getattr(config, "cache", None):
            self._failed_before = cache.get("cache/lastfailed", {})
        if (modules := self._watch.orders["modules"]) is not None:
            self._only = {Path(os.path.normpath(config.rootpath / module)) for module in modules}
            self._on_the_way = self._only | {folder for path in self._only for folder in path.parents}
        if self._only is not None or self._lost or self._lists_only:
            config.args = list(dict.fromkeys(filter(None, map(self._narrowed, config.args))))
        try:
            return (yield)
        except Listed:
            return True
        finally:
            self._announce(None)

    def _narrowed(self, arg: str) -> str:
        """An argument as this session can take it: a name within a module that is not collected would not be found."""
        config, location = self._config, arg.partition("::")[0]
        path = Path(os.path.normpath(config.invocation_params.dir / location))
        if config.option.pyargs and not path.exists():
            dotted = (".".join(each.with_suffix("").parts) for each in self._only or ())
            wanted = self._only is None or any(name.endswith(location) for name in dotted)
            return arg if wanted and not self._lists_only else location
        if self._only is not None and path not in self._on_the_way:
            return ""
        return location if self._lists_only or self._name(path) in self._lost else arg

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._config.rootpath)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if self._only is not None and collection_path not in self._on_the_way else None

    def _announce(self, name: str | None) -> None:
        if name != self._current:
            self._current = name
            self._link.send("collecting", name)
            self._link.leave_if_abandoned()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        if isinstance(collector, pytest.Session):
            return (yield)
        name = self._name(collector.path)
        self._announce(name)
        owner, pid, error = Owner(name), Real.getpid(), None
        self._watch.leaks.enter(owner)
        try:
            return (yield)
        except BaseException as raised:
            error = raised
            raise
        finally:
            self._watch.leave_if_forked(pid, error)
            self._watch.leaks.leave(owner)

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_pass_over(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if isinstance(collector, pytest.Session):
            return None
        name = self._name(collector.path)
        if name in self._lost:
            return reports.lost_module(collector.nodeid, self._lost[name])
        if isinstance(collector, pytest.File):
            self.modules[name] = None
            if self._lists_only or (self._only is not None and collector.path not in self._only):
                return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if reports.is_invented(report) or self.complete:
            return
        self.errors += report.failed
        # A module that now collects is news too, for `--lf`.
        if not report.passed or (report.nodeid in self._failed_before and not self._lists_only):
            outcome = text_of(report.outcome)
            facts, data = reports.describe(report, self._config), reports.serialise(report, self._config)
            data["proctor_children"] = [text_of(node.nodeid) for node in report.result]
            self._link.send("module", text_of(report.nodeid), self._current, outcome, facts, data)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self.deselected += (text_of(item.nodeid) for item in items)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Generator[None]:
        self._announce(None)
        if self._lists_only:
            raise Listed
        result = yield
        self.complete = True
        return result

    def describe(self, session: pytest.Session, for_scheduling: bool) -> list[tuple[Any, ...]]:
        """For each test: its id, module, rank in the order of collection, and marks."""
        self.items = list(session.items)
        if self._watch.orders["selected_elsewhere"]:  # what a hook dropped here may have been chosen there
            kept = set(map(id, self.items))
            self.items += (item for item in self._collected if id(item) not in kept)
        self.indexes = {id(item): index for index, item in enumerate(self.items)}
        ranks = {id(item): rank for rank, item in enumerate(self._collected)}
        self._collected = []
        parents: dict[int, tuple[str, bool]] = {}
        described = []
        for item in self.items:
            if (inherited := parents.get(id(item.parent))) is None:
                above = item.parent.iter_markers() if item.parent else ()
                inherited = parents[id(item.parent)] = self._name(item.path), any(m.name in _MARKS for m in above)
            module, marked = inherited
            marks = _marks(item) if marked or any(mark.name in _MARKS for mark in item.own_markers) else {}
            if for_scheduling:
                marks |= _sharing(item)
            described.append((str.__str__(item.nodeid), module, ranks.get(id(item), -1), marks or None))
        return described

    def index_of(self, item: pytest.Item) -> int:
        """A plugin may run an item that no collection gave."""
        if (index := self.indexes.get(id(item))) is None:
            index = self.indexes[id(item)] = len(self.items)
            self.items.append(item)
            self._by_name = None
            self._link.send("added", (text_of(item.nodeid), self._name(item.path), -1, None))
        return index

    def find(self, name: str) -> int | None:
        if self._by_name is None:
            self._by_name = {item.nodeid: index for index, item in enumerate(self.items)}
        return self._by_name.get(name)


def _marks(item: pytest.Item) -> dict[str, Any]:
    marks: dict[str, Any] = {}
    try:
        for mark in item.iter_markers("proctor"):
            add_mark(marks, mark.args, dict(mark.kwargs))
    except ValueError as error:
        raise pytest.UsageError(f"{item.nodeid}: {error}") from None
    if timeouts.expects_timeout(item):
        marks["timed_by_plugin"] = True
    elif limit := timeouts.marked(item):
        marks["whole_timeout"] = limit
    if group := xdist_roles.group_of(item):
        marks["group"] = group
    return marks


def _sharing(item: pytest.Item) -> dict[str, Any]:
    """The class that a test is in, and how far the fixtures reach that running it out of order would rebuild."""
    found = {"scope": text_of(item.parent.nodeid)} if isinstance(item.parent, pytest.Class) else {}
    varied = getattr(getattr(item, "callspec", None), "params", ())
    for fixture in internals.wide_fixtures(item):
        if fixture.scope == "package" or (fixture.scope == "session" and fixture.argname in varied):
            return {**found, "shares": "suite"}
        if fixture.scope != "session":
            found["shares"] = "module"
    return found
