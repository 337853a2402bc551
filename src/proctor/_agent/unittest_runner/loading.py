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

from ..._protocol import messages
from ..agent import Agent
from ..plain import plain, text_of

_stock: Any = unittest.loader


class Loader(unittest.TestLoader):
    """A module is what discovery finds, or what a name lies in. A package with `load_tests` counts as one."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.modules: dict[str, None] = {}
        self.origins: dict[int, str] = {}  # by a test's identity
        self._agent = agent
        self._only, self._lost = agent.start.modules, agent.start.lost_modules
        self._lists_only = agent.start.collects == "list"
        self._inside = False

    def _wanted(self, name: str) -> bool:
        return not self._lists_only and (self._only is None or name in self._only)

    @contextlib.contextmanager
    def _importing(self, name: str) -> Iterator[None]:
        self._inside = True
        try:
            with self._agent.collecting(name):
                yield
        finally:
            self._inside = False
            self._agent.announce_module(None)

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
        if name in self._lost or not (leads_on or self._wanted(name)):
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
        if any(f"{name}.".startswith(f"{each}.") for each in self._lost):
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
    """What was loaded, as a list. A test's position is its index in it."""

    def __init__(self, tree: Any, loader: Loader) -> None:
        self._entries = dict(enumerate(flatten(tree)))
        self.described = [
            _describe(test, loader.origins.get(id(test), type(test).__module__), position)
            for position, (test, _) in self._entries.items()
        ]

    def take(self, position: int, is_needed_again: bool = False) -> tuple[Any, Any]:
        """A test, and that test alone within copies of the special suites that it was in.

        It is let go from here, as unittest does, so that what it holds is freed when it has run.
        """
        test, special = self._entries[position] if is_needed_again else self._entries.pop(position)
        runnable = test = copy.copy(test) if is_needed_again else test
        for suite in special[::-1]:
            wrapper = copy.copy(suite)
            wrapper._tests, runnable = [runnable], wrapper
        return test, runnable


def name_of(test: Any) -> str:
    return text_of(test.id() if hasattr(test, "id") else test)


def _describe(test: Any, module: str, rank: int) -> messages.CollectedTest:
    kind, marks = type(test), []
    for holder in (
        getattr(kind, str(getattr(test, "_testMethodName", "")), None),
        kind,
        sys.modules.get(kind.__module__),
    ):
        found = getattr(holder, "pytestmark", [])  # where pytest's decorators leave their marks
        for mark in found if isinstance(found, list) else [found]:
            if getattr(mark, "name", "") == "proctor":
                marks.append(plain((mark.args, dict(mark.kwargs))))
    scope = text_of(f"{kind.__module__}.{kind.__qualname__}")
    return messages.CollectedTest(name_of(test), text_of(module), rank, tuple(marks), scope=scope, shares="module")
