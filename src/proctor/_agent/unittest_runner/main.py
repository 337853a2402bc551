"""Runs `python -m unittest`'s own program, as a lead, a worker or a scout."""

from __future__ import annotations

import os
import sys
import unittest
from collections.abc import Iterable, Iterator
from typing import Any

from ..feed import Feed
from ..watch import Watch
from . import replay
from .fixtures import Fixtures
from .loading import Loader, Tests
from .result import Result, Text

_USAGE_ERROR, _NO_TESTS = 4, 5


def warm_up(plugins: list[str]) -> None:
    """Importing this module has done it all."""


def run(watch: Watch, style: str) -> int:
    sys.argv[:] = [f"{os.path.basename(sys.executable)} -m unittest", *watch.orders["args"]]
    watch.orders["root"] = os.getcwd()
    watch.evidence.catch_fatal_signals(begin=True)
    try:
        program = _Program(watch)
    except SystemExit as leaving:  # argparse has answered
        watch.link.send("facts", {"gated": False})
        return _USAGE_ERROR if leaving.code else 0
    try:
        return program.perform()
    except KeyboardInterrupt:
        watch.link.send("stopping", "interrupt", "KeyboardInterrupt", 2)
        raise


class _LazySuite(unittest.TestSuite):
    """Asks for each test only when the one before has run."""

    _cleanup = False

    def __init__(self, tests: Iterable[Any]) -> None:
        super().__init__()
        self._coming = tests

    def __iter__(self) -> Iterator[Any]:
        return iter(self._coming)


class _Program(unittest.TestProgram):
    """Making it only reads the arguments."""

    test: Any
    _tree: Any

    def __init__(self, watch: Watch) -> None:
        self._watch, self._link, self._orders = watch, watch.link, watch.orders
        self._loader = Loader(watch)
        self._stopped_with: int | None = None
        self._workers = 0
        super().__init__(module=None, testLoader=self._loader, exit=False)

    def createTests(self, from_discovery: bool = False, Loader: Any = None) -> None:
        self._discovers = from_discovery

    def runTests(self) -> None:
        pass

    def perform(self) -> int:
        orders = self._orders
        if orders["role"] == "lead":
            self._introduce()
        self._link.send("up")
        try:
            if not self._workers:
                super().createTests(from_discovery=self._discovers)
            self._tree, self.test = (None if self._workers else self.test), self._run_all
            self._tests = Tests(self._tree, self._loader)
        except (ImportError, TypeError, ValueError) as error:  # the start directory, or a mark
            self._link.send("refused", str(error))
            return _USAGE_ERROR
        if orders["role"] == "scout":
            self._link.send("listed", list(self._loader.modules), False)
            return 0
        self._stream = replay.Stream(sys.stderr, muted=orders["role"] != "lead" or bool(orders["successor"]))
        self.testRunner = self._runner()
        super().runTests()
        if self._stopped_with is not None:
            return self._stopped_with
        if not self.result.wasSuccessful():
            return 1
        return 0 if self._tests.described or self.result.testsRun or self.result.skipped else _NO_TESTS

    def _introduce(self) -> None:
        orders = self._orders
        wanted = orders["cpus"] if isinstance(orders["workers"], str) else orders["workers"] or 0
        self._workers = 0 if orders["lists_only"] else wanted or int(orders["isolated"])
        facts = {
            "root": orders["root"],
            "python": sys.version.split()[0],
            "sys_path": sys.path,
            "maxfail": int(bool(self.failfast)),
            "captures": bool(self.buffer),
            "goes_on_after_errors": True,
            "workers": self._workers,
            "dist": orders["dist"] or "load",
        }
        self._link.send("facts", facts)

    def _runner(self) -> Any:
        stream = self._stream

        class Runner(unittest.TextTestRunner):
            def __init__(self, **options: Any) -> None:
                options["resultclass"] = Result
                super().__init__(stream, **options)

        return Runner

    def _run_all(self, result: Result) -> None:
        """What the runner takes for the suite."""
        result.watch, result.tests = self._watch, self._tests
        Fixtures(result)
        try:
            if self._workers:
                self._stopped_with = replay.play(result, self._stream, live=True)
            elif self._orders["role"] == "lead":
                self._lead(result)
            else:
                self._link.send("collected", self._tests.described, [])
                self._tree = None
                _LazySuite(self._handed_out(result))(result)
                result.end()
        finally:
            result.end(whole=False)
            self._stream.muted = self._orders["role"] != "lead"
            self._link.send("done")

    def _lead(self, result: Result) -> None:
        selected, own, may_retry = self._link.ask("collected", self._tests.described, [])
        self._watch.may_retry.update(may_retry)
        if self._orders["successor"]:
            result.replaying = True
            for name, headline in self._orders["lost_modules"].items():
                result.addError(unittest.suite._ErrorHolder(name), Text(headline))  # type: ignore[attr-defined]
            replay.play(result, self._stream, live=False)
            self._stream.muted = False
        order = [] if self._orders["lists_only"] else selected if own is None else own
        suite, self._tree = (self._tree if order is None else _LazySuite(map(self._tests.runnable, order))), None
        suite(result)
        result.end()
        if (own is not None or self._watch.retries_asked) and not result.shouldStop and self._link.ask("delegate")[0]:
            self._stopped_with = replay.play(result, self._stream, live=False)

    def _handed_out(self, result: Result) -> Iterator[Any]:
        feed = Feed(self._watch)
        while not result.shouldStop:
            if feed.must_wait():
                result.end()  # others may be waiting for this test to end
            if (index := feed.take()) is None:
                return
            yield self._tests.runnable(index)
