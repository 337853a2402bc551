"""unittest's loader, telling which module it is importing, and leaving out those that this process is not for."""

from __future__ import annotations

import contextlib
import copy
import importlib.util
import os
import sys
import traceback
import unittest
from collections.abc import Iterator
from typing import Any

from ..leaks import Owner
from ..marks import add_mark
from ..plain import text_of
from ..real import Real
from ..watch import Watch

_stock: Any = unittest.loader


class Loader(unittest.TestLoader):
    """A module is what discovery finds, or what a name lies in. A package with `load_tests` counts as one."""

    def __init__(self, watch: Watch) -> None:
        super().__init__()
        self.modules: dict[str, None] = {}
        self.origins: dict[int, str] = {}  # by a test's identity
        self._watch = watch
        self._only: list[str] | None = watch.orders["modules"]
        self._lists_only = watch.orders["role"] == "scout"
        self._inside = False

    def _wanted(self, name: str) -> bool:
        return not self._lists_only and (self._only is None or name in self._only)

    @contextlib.contextmanager
    def _importing(self, name: str) -> Iterator[None]:
        watch, owner, pid = self._watch, Owner(name), Real.getpid()
        watch.link.send("collecting", name)
        watch.link.leave_if_abandoned()
        watch.leaks.enter(owner)
        self._inside = True
        try:
            yield
        finally:
            watch.leave_if_forked(pid, None)
            self._inside = False
            watch.leaks.leave(owner)
            watch.link.send("collecting", None)

    def _keep(self, tests: Any, name: str) -> Any:
        self.origins.update((id(test), name) for test, _ in flatten(tests))
        return tests

    def _find_test_path(self, full_path: str, pattern: str, *more: Any, **named: Any) -> tuple[Any, bool]:
        def find() -> tuple[Any, bool]:
            return _stock.TestLoader._find_test_path(self, full_path, pattern, *more, **named)  # type: ignore[no-any-return]

        base, is_package = os.path.basename(full_path), os.path.isfile(os.path.join(full_path, "__init__.py"))
        is_module = _stock.VALID_MODULE_NAME.match(base) and self._match_path(base, full_path, pattern)
        if self._inside or not (is_package or (is_module and os.path.isfile(full_path))):
            return find()
        name = _stock.TestLoader._get_name_from_path(self, full_path)
        leads_on = is_package and (self._only is None or any(each.startswith(f"{name}.") for each in self._only))
        if not is_package:
            self.modules[name] = None
        if name in self._watch.orders["lost_modules"] or not (leads_on or self._wanted(name)):
            return None, False
        with self._importing(name):
            if self._lists_only and _has_load_tests(name):
                self.modules[name] = None
                return None, False
            tests, goes_deeper = find()
        if tests is not None and tests.countTestCases():
            self.modules[name] = None
        return self._keep(tests, name) if tests is not None and self._wanted(name) else None, goes_deeper

    def loadTestsFromName(self, name: str, module: Any = None) -> Any:
        if self._inside:
            return super().loadTestsFromName(name, module)
        lost = self._watch.orders["lost_modules"]
        if any(f"{name}.".startswith(f"{each}.") for each in lost):
            return self.suiteClass([])
        with self._importing(name.partition(".")[0]):
            home = _module_of(name)
        self.modules[home] = None
        if not self._wanted(home):
            return self.suiteClass([])
        with self._importing(home):
            try:
                tests = super().loadTestsFromName(name, module)
            except unittest.SkipTest as skip:
                tests = _stock._make_skipped_test(home, skip, self.suiteClass)
            except (Exception, SystemExit):  # unittest itself would stop here; discovery goes on, and so does this
                message = f"Failed to import test module: {home}\n{traceback.format_exc()}"
                tests = self.suiteClass([_stock._FailedTest(home, ImportError(message))])
        return self._keep(tests, home)


def _has_load_tests(package: str) -> bool:
    with contextlib.suppress(Exception, SystemExit):  # the loader meets that again, and reports it
        __import__(package)
        return hasattr(sys.modules[package], "load_tests")
    return False


def _module_of(name: str) -> str:
    """The longest start of a dotted name that is a module. Only the packages above it are imported."""
    parts = name.split(".")
    found = parts[0]
    with contextlib.suppress(Exception, SystemExit):
        for count in range(1, len(parts) + 1):
            if (spec := importlib.util.find_spec(".".join(parts[:count]))) is None:
                break
            found = spec.name
            if spec.submodule_search_locations is None:
                break
    return found


def flatten(tests: Any, special: tuple[Any, ...] = ()) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Each test, with the suites around it that run their tests in a way of their own."""
    try:
        members = iter(tests)
    except TypeError:
        if tests is not None:
            yield tests, special
        return
    if getattr(type(tests), "run", unittest.TestSuite.run) is not unittest.TestSuite.run:
        special = (*special, tests)
    for member in members:
        yield from flatten(member, special)


class Tests:
    """What was loaded, as a list. A test that has run is let go, as unittest does."""

    def __init__(self, tree: Any, loader: Loader) -> None:
        self._entries: list[tuple[Any, tuple[Any, ...]] | None] = list(flatten(tree))
        self._indexes: dict[int, list[int]] = {}
        self.described: list[tuple[Any, ...]] = []
        for index, (test, _) in enumerate(filter(None, self._entries)):
            self._indexes.setdefault(id(test), []).append(index)
            self.described.append(describe(test, loader.origins.get(id(test), type(test).__module__), index))

    def runnable(self, index: int) -> Any:
        """One test by itself, within copies of the special suites that it was in."""
        test, special = self._entries[index] or (None, ())
        self._indexes[id(test)] = [index]
        for suite in special[::-1]:
            wrapper = copy.copy(suite)
            wrapper._tests, test = [test], wrapper
        return test

    def take(self, test: Any) -> int | None:
        """The index of a test that is about to run; None for one that no loader gave."""
        indexes = self._indexes.get(id(test))
        if not indexes:
            return None
        self._entries[indexes[0]] = None
        return indexes.pop(0)


def describe(test: Any, module: str, rank: int) -> tuple[Any, ...]:
    kind, name = type(test), text_of(test.id() if hasattr(test, "id") else test)
    marks: dict[str, Any] = {"scope": f"{kind.__module__}.{kind.__qualname__}", "shares": "module"}
    home = sys.modules.get(kind.__module__)
    for holder in (getattr(kind, str(getattr(test, "_testMethodName", "")), None), kind, home):
        found = getattr(holder, "pytestmark", [])  # where pytest's decorators leave their marks
        for mark in found if isinstance(found, list) else [found]:
            if getattr(mark, "name", "") == "proctor":
                try:
                    add_mark(marks, mark.args, dict(mark.kwargs))
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from None
    return name, module, rank, marks
