"""Runs `python -m unittest`'s own program, as a lead or as a worker."""

from __future__ import annotations

import functools
import os
import sys
import unittest
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..._protocol import commands, messages
from ..agent import Agent, CannotRun, preload
from ..work_queue import QueuedTest, WorkQueue
from . import replay
from .fixtures import Fixtures
from .loading import Loader, Tests
from .result import Result

_USAGE_ERROR, _NO_TESTS = 4, 5


def warm_up(plugins: Sequence[str]) -> None:
    """Importing this module has done it all."""


def run(agent: Agent, style: str) -> int:
    start = agent.start
    sys.argv[:] = [f"{os.path.basename(sys.executable)} -m unittest", *start.args]
    agent.stacks.catch_fatal_signals(begin=True)
    preload(start.preload, start.sys_path)
    try:
        program = _Program(agent)
    except SystemExit as leaving:  # argparse has answered
        agent.link.send(messages.RunsNoTests())
        if leaving.code:
            agent.link.send(messages.Stopping("usage", f"unittest refuses: {' '.join(start.args)}", _USAGE_ERROR))
        return _USAGE_ERROR if leaving.code else 0
    try:
        return program.perform()
    except KeyboardInterrupt:
        agent.link.send(messages.Stopping("interrupt", "KeyboardInterrupt", 2))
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

    def __init__(self, agent: Agent) -> None:
        self._agent, self._link, self._start = agent, agent.link, agent.start
        self._loader = Loader(agent)
        self._stopped_with: int | None = None
        self._workers = 0
        super().__init__(module=None, testLoader=self._loader, exit=False)

    def createTests(self, from_discovery: bool = False, Loader: Any = None) -> None:
        self._discovers = from_discovery

    def runTests(self) -> None:
        pass

    def perform(self) -> int:
        agent = self._agent
        if agent.is_lead:
            self._send_configured()
        agent.send_ready()
        agent.follow_imports()
        try:
            if not self._workers:
                super().createTests(from_discovery=self._discovers)
        except (ImportError, TypeError, ValueError) as error:  # such as a wrong start directory
            raise CannotRun(str(error)) from None
        self._tree, self.test = (None if self._workers else self.test), self._run_all
        self._tests = Tests(self._tree, self._loader)
        if self._start.collects == "list":
            self._link.send(messages.Listed(list(self._loader.modules), False))
            return 0
        self._stream = replay.Stream(sys.stderr, muted=not agent.is_lead or bool(self._start.successor))
        self.testRunner = self._runner()
        super().runTests()
        if self._stopped_with is not None:
            return self._stopped_with
        if agent.tracker.ends_run or not self.result.wasSuccessful():
            return 1
        return 0 if self._tests.described or self.result.testsRun or self.result.skipped else _NO_TESTS

    def _send_configured(self) -> None:
        start = self._start
        wanted = start.cpus if isinstance(start.workers, str) else start.workers or 0
        self._workers = 0 if start.lists_only else wanted or int(start.isolated)
        configured = messages.Configured(
            root=os.getcwd(),
            python=sys.version.split()[0],
            sys_path=sys.path,
            workers=self._workers,
            dist=start.dist or "load",
            captures=bool(self.buffer),
            maxfail=int(bool(self.failfast)),
            continues_after_errors=True,
            collects_all=set(start.args) <= {"discover", "-v", "-q", "-f", "-b", "--locals"},
        )
        self._link.send(configured)

    def _runner(self) -> Any:
        stream, make_result = self._stream, functools.partial(Result, self._agent)

        class Runner(unittest.TextTestRunner):
            def __init__(self, **options: Any) -> None:
                super().__init__(stream, resultclass=make_result, **options)

        return Runner

    def _run_all(self, result: Result) -> None:
        """What the runner takes for the suite."""
        Fixtures(self._agent, result)
        try:
            if self._workers:
                self._stopped_with = replay.play(self._agent, result, self._stream, live=True)
            elif self._agent.is_lead:
                self._run_serially(result)
            else:
                self._agent.send_collected(self._tests.described, [], "free")
                self._tree = None
                _LazySuite(self._handed_out(result))(result)
                result.end()
        finally:
            result.end(complete=False)
            self._stream.muted = not self._agent.is_lead or self._agent.has_successor
            self._link.send(messages.Closing())

    def _run_serially(self, result: Result) -> None:
        agent = self._agent
        agent.send_collected(self._tests.described, [], "free")
        suite = self._suite_of(agent.receive_selection()[1])
        if self._start.replays:
            replay.play(agent, result, self._stream, live=False)
        self._stream.muted, self._stream.column = False, 0
        suite(result)
        result.end()
        if agent.ask_for_successor():
            self._stream.end_line()

    def _suite_of(self, given: commands.RunTests) -> Any:
        """The suite as it was loaded, if all of it is to run."""
        tree, self._tree = self._tree, None
        runs_left, runnables = Counter(given.positions), deque[Any]()
        for number, position in zip(given.tests, given.positions, strict=True):
            runs_left[position] -= 1
            runnables.append(self._take(number, position, is_needed_again=runs_left[position] > 0))
        if given.positions == list(range(len(self._tests.described))):
            return tree
        return _LazySuite(runnables.popleft() for _ in given.tests)

    def _take(self, number: int, position: int, is_needed_again: bool) -> Any:
        test, runnable = self._tests.take(position, is_needed_again)
        self._agent.tracker.numbering.assign(test, number)
        return runnable

    def _handed_out(self, result: Result) -> Iterator[Any]:
        queue = WorkQueue(self._agent)
        while not result.shouldStop:
            if isinstance(queue.choose_next(), commands.Hint):
                result.end()  # others may be waiting for this test to end
            if not isinstance(queued := queue.take(), QueuedTest):
                return
            yield self._take(*queued, is_needed_again=self._start.narrows)  # a given order may name a test twice
