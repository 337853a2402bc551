"""Ends some of a live process's descendants: leaks, and what an interrupted test had started."""

import math
from collections.abc import Callable, Sequence

from proctor._model.settings import LeakMode, Settings
from proctor._model.summary import Incident
from proctor._os import processes
from proctor._os.processes import Identity, ProcessInfo
from proctor._protocol import commands, messages
from proctor._worker.leaks import Leaks, without_allowed
from proctor._worker.process import Process
from proctor._worker.steps import Steps, Task


class ChildEnder:
    def __init__(self, process: Process, settings: Settings, leaks: Leaks, grace: Callable[[], float]) -> None:
        self.is_waited_for = False  # the agent begins no other test until they are gone
        self._process = process
        self._settings = settings
        self._leaks = leaks
        self._grace = grace
        self._doomed: set[Identity] = set()
        self._tasks: list[Task[None]] = []

    @property
    def wake_at(self) -> float:
        return min((task.wake_at for task in self._tasks), default=math.inf)

    def judge(self, leak: messages.Leaked, tests_own_mode: LeakMode | None) -> list[Incident]:
        mode = (leak.scope == "test" and tests_own_mode) or self._settings.leaks
        # What a session fixture leaves may serve other workers, so it is judged when they are done.
        left = [] if leak.scope == "session" else self._families(leak.processes)
        left = [each for each in left if each.identity not in self._doomed]
        incidents = self._leaks.report(left, leak.owner, "teardown", mode)
        if mode in ("kill", "fail"):
            self.end([each.identity for each in left])
        self.is_waited_for = True
        return incidents

    def end(self, heads: Sequence[Identity]) -> None:
        if doomed := {each.identity for each in self._families(heads)}:
            self._doomed |= doomed
            self._tasks.append(Task(self._terminate(doomed)))

    def advance(self, now: float) -> None:
        self._tasks = [task for task in self._tasks if not task.advance(now)]
        if self.is_waited_for and not self._tasks:
            self.is_waited_for = False
            self._process.send(commands.Proceed())

    def give_up(self) -> None:
        """The whole tree is being ended."""
        self._tasks.clear()

    def _families(self, heads: Sequence[Identity]) -> list[ProcessInfo]:
        tree = without_allowed(self._process.tree(), self._settings.allow_leak) if heads else []
        return processes.families(tree, lambda each: each.identity in heads)

    def _terminate(self, doomed: set[Identity]) -> Steps[None]:
        def find() -> list[ProcessInfo]:
            return processes.families(self._process.tree(), lambda each: each.identity in doomed)

        yield from processes.terminate(find, self._grace)
        self._leaks.refresh()
