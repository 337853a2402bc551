"""Finds what some tests, or the import of some modules, changed for the test that follows, and undoes part of it.

| key | value |
|---|---|
| victim, tests | the test under study, and how many run before it |
| modules | where no test runs before it: the modules whose import is under suspicion |
| undo, keep | the names of the changes to undo; or, with `undo` None, the kinds of change not to undo |
| trace | the names of the changes whose lines are wanted |
| secret_name | see `Describer` |
| files | backup, unseen_writes: from the supervisor's `ProjectFiles`; private: variables that name folders |
"""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import types
import unittest
from collections.abc import Generator, Iterator
from typing import Any

from .base import Context, ImportWatcher, Listener
from .describe import Describer
from .file_state import Files, describe_file
from .line_finder import LineFinder
from .places import ABSENT, Change, class_field
from .process_state import ErrorHandlerNames, process_places
from .snapshot import Snapshot

_MOST_CHANGES = 2000


def start(options: dict[str, Any], context: Context) -> Listener:
    return _StateWatch(options, context)


class _StateWatch(Listener):
    """A snapshot is taken before the first culprit, and compared with how things are after the last."""

    def __init__(self, options: dict[str, Any], context: Context) -> None:
        self._options, self._context = options, context
        self._tests_left: int = options["tests"]
        self._modules_left = set() if self._tests_left else set(options["modules"])
        self._describer = Describer(options["secret_name"])
        self._error_handlers = ErrorHandlerNames()
        self._snapshot: Snapshot | None = None
        self._line_finder: LineFinder | None = None
        self._finished = False
        self._imported: list[str] = []
        self._import_depth = 0
        ImportWatcher(lambda name: self._snapshot is not None or name in self._modules_left, self._importing)
        if context.runner == "unittest":
            self._include_class_setup()

    def before_test(self, test_id: str) -> None:
        if self._tests_left:
            self._begin()
        else:
            self._finish()

    def after_test(self, test_id: str) -> None:
        self._tests_left = max(0, self._tests_left - 1)

    def _include_class_setup(self) -> None:
        """A culprit's setUpClass is its own doing, unless the victim shares it. The victim's must not be undone."""
        set_up = unittest.TestSuite._handleClassSetUp  # type: ignore[attr-defined]

        def handle(suite: unittest.TestSuite, test: unittest.TestCase, result: object) -> None:
            if not self._tests_left or test.id().rpartition(".")[0] != self._options["victim"].rpartition(".")[0]:
                self.before_test(test.id())
            set_up(suite, test, result)

        unittest.TestSuite._handleClassSetUp = handle  # type: ignore[attr-defined]

    @contextlib.contextmanager
    def loading_module(self, name: str) -> Iterator[None]:
        if name in self._modules_left:
            self._begin()
        try:
            yield
        finally:
            if self._modules_left == {name}:
                self._finish()
            self._modules_left.discard(name)

    @contextlib.contextmanager
    def _importing(self, name: str) -> Iterator[None]:
        """A module that a culprit imports is remembered as its import leaves it."""
        if name in self._modules_left:
            with self.loading_module(name):
                yield
            return
        self._import_depth += 1
        try:
            yield
        finally:
            self._import_depth -= 1
        self._imported.append(name)
        if not self._import_depth:
            with self._extending() as snapshot:
                snapshot.add_modules(self._imported)
            self._imported = []

    @contextlib.contextmanager
    def shared_fixture(self) -> Iterator[None]:
        """What it changes as it is set up, the victim would get without any culprit."""
        earlier = {change.place for change in self._snapshot.changes()} if self._snapshot else set()
        yield
        with self._extending() as snapshot:
            for place in {change.place for change in snapshot.changes()} - earlier:
                snapshot.accept(place)

    def add_fixture(self, name: str, value: object) -> None:
        with self._extending() as snapshot:
            snapshot.add_value(value, f"<fixture {name}>", "fixture")

    def add_folder(self, name: str, folder: str) -> None:
        with self._extending() as snapshot:
            snapshot.places.append(Files(name + os.sep, folder, self._options["files"], self._context))

    @contextlib.contextmanager
    def _extending(self) -> Iterator[Snapshot]:
        snapshot = self._snapshot or Snapshot(self._context)
        tracer = sys.gettrace()
        sys.settrace(None)  # it would slow the walk down
        try:
            yield snapshot
        finally:
            if self._line_finder:
                self._line_finder.watch(snapshot.places)
            sys.settrace(tracer)

    def _begin(self) -> None:
        if self._snapshot or self._finished:
            return
        self._describer.learn_secrets()
        snapshot, options = Snapshot(self._context), self._options["files"]
        folders = {"": self._context.root} if options["backup"] else {}
        folders |= {f"${name}{os.sep}": os.environ[name] for name in options["private"] if name in os.environ}
        trees = [Files(prefix, folder, options, self._context) for prefix, folder in folders.items()]
        snapshot.places += process_places(self._error_handlers)
        snapshot.add_modules(list(sys.modules))
        if traced := self._options["trace"]:
            self._line_finder = LineFinder(self._context, traced)
            self._line_finder.watch(
                tree.single(name) for tree in trees for name in traced if name.startswith(tree.name)
            )
            self._line_finder.watch(snapshot.places)
        snapshot.places += trees
        self._snapshot = snapshot

    def _finish(self) -> None:
        snapshot, self._snapshot, self._finished = self._snapshot, None, True
        if snapshot is None:
            return
        lines: dict[str, str] = {}
        if self._line_finder:
            self._line_finder.stop()
            lines, self._line_finder = self._line_finder.lines, None
        changes = sorted(snapshot.changes(), key=lambda change: change.place.rank)
        with contextlib.suppress(Exception):
            self._describer.learn_secrets()
        described: dict[str, dict[str, Any]] = {}
        for change in changes[:_MOST_CHANGES]:
            if change.name not in described or change.place.kind == "file":  # a folder comes after its files
                described[change.name] = self._describe(change) | {"line": lines.get(change.name, "")}
        wanted, kept = self._options["undo"], self._options["keep"]
        for change in changes:
            if change.name in wanted if wanted is not None else _kind_of(change) not in kept:
                with contextlib.suppress(Exception):  # it stays changed, so it cannot be confirmed
                    change.place.restore(change.key, change.before)
        with contextlib.suppress(Exception):
            logging.root.setLevel(logging.root.level)  # this clears what loggers remember about their levels
        for description in described.values():
            self._context.send("change", description)
        if not snapshot.complete:
            self._context.note("state", "incomplete")

    def _describe(self, change: Change) -> dict[str, Any]:
        if change.place.kind == "file":
            before, after = describe_file(change.before), describe_file(change.after)
        elif change.place.kind == "random":
            before, after = "one state", "another"
        else:
            before, after = (self._describer.show(value, change.name) for value in (change.before, change.after))
        return {"name": change.name, "kind": _kind_of(change), "before": before, "after": after}

    def pytest_plugins(self) -> list[object]:
        return [_pytest_plugin(self, self._options["victim"])] if self._context.runner == "pytest" else []


def _kind_of(change: Change) -> str:
    if change.place.name == "sys.modules":
        return "module"
    mocked = class_field(type(change.after), "__dict__").get("__module__") in ("unittest.mock", "mock.mock")
    was_code = issubclass(type(change.before), types.FunctionType | types.BuiltinFunctionType | type)
    return "patch" if (mocked and change.before is not ABSENT) or was_code else change.place.kind


def _pytest_plugin(watch: _StateWatch, victim_id: str) -> object:
    import pytest

    class Plugin:
        __name__ = "proctor-state"
        victim: Any = None

        def pytest_itemcollected(self, item: pytest.Item) -> None:
            if item.nodeid == victim_id:
                self.victim = item

        @pytest.hookimpl(wrapper=True)
        def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, object, object]:
            with watch.loading_module(collector.nodeid):
                return (yield)

        @pytest.hookimpl(wrapper=True)
        def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, object, object]:
            __tracebackhide__ = True
            shared = fixturedef.scope != "function" and fixturedef.argname in getattr(self.victim, "fixturenames", ())
            if not shared or request.node not in self.victim.listchain():
                return (yield)
            with watch.shared_fixture():
                value = yield
            watch.add_fixture(fixturedef.argname, value)
            if type(value) is pytest.TempPathFactory:
                watch.add_folder("<tmp_path_factory>", str(value.getbasetemp()))
            return value

    return Plugin()
