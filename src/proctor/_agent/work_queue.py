"""A worker's queue of tests, which the supervisor fills and may take back."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

from .._protocol import commands, messages
from .agent import Agent

_COMMANDS = (commands.RunTests, commands.Hint, commands.Recall, commands.Collect)


class QueuedTest(NamedTuple):
    test: int
    position: int


class WorkQueue:
    """The next test is chosen late, at the running one's teardown, so that none is stuck behind a slow one."""

    def __init__(self, agent: Agent) -> None:
        self._link, self._tracker = agent.link, agent.tracker
        self._tests: deque[QueuedTest] = deque()
        self._modules: deque[commands.Collect] = deque()
        self._chosen: QueuedTest | None = None  # no longer the supervisor's to take back
        self._hint: commands.Hint | None = None
        self._no_more = False

    @property
    def is_exhausted(self) -> bool:
        return self._no_more and not self._tests

    def guess_next(self) -> int | None:
        """The position of the test that will probably follow the running one."""
        if self._tests:
            return self._tests[0].position
        return None if self._hint is None else self._hint.position

    def choose_next(self) -> QueuedTest | commands.Collect | commands.Hint | None:
        """What a teardown should keep fixtures for; None if no other test will run.

        Call it only after the teardown has been announced. Until then the supervisor may take the queue back unasked.
        """
        if self._tracker.is_last_test:
            return None
        if self._chosen is None:
            self._hint = None
            self._fill(until_hint=True)
            self._chosen = self._tests.popleft() if self._tests else None
        return self._chosen or (self._modules[0] if self._modules else self._hint)

    def take(self) -> QueuedTest | commands.Collect | None:
        """What to do now; None when the work is done."""
        if self._tracker.is_last_test:
            return None
        if self._chosen is None:
            self._fill(until_hint=False)
        if self._modules:
            return self._modules.popleft()
        if self._chosen is None:
            return self._tests.popleft() if self._tests else None
        chosen, self._chosen = self._chosen, None
        return chosen

    def _fill(self, until_hint: bool) -> None:
        self._obey_arrived()
        while not (self._tests or self._modules or self._no_more or (until_hint and self._hint is not None)):
            self._link.send(messages.WantsTests(self._tracker.test))
            self._obey(self._link.receive(*_COMMANDS))
            self._obey_arrived()

    def _obey_arrived(self) -> None:
        for command in self._link.arrived(*_COMMANDS):
            self._obey(command)
        self._link.exit_if_closed()

    def _obey(self, command: object) -> None:
        match command:
            case commands.RunTests():
                self._tracker.accept(command)
                self._tests += map(QueuedTest, command.tests, command.positions)
                self._no_more = self._no_more or command.last
            case commands.Hint():
                self._hint = command
            case commands.Collect():
                self._modules.append(command)
            case commands.Recall():
                self._link.send(messages.Returned([each.test for each in self._tests]))
                self._tests.clear()
                if command.last:
                    self._no_more, self._hint = True, None
                    self._modules.clear()
