"""What a pytest session and a unittest run have in common, from `Start` to `Finished`."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from .._os import inside
from .._os.real import Real
from .._protocol import commands, messages
from . import garbage
from .forks import exit_if_forked
from .leaks import Leaks, Owner
from .link import Link
from .stacks import Stacks
from .tracker import Tracker
from .variables import Variables

if TYPE_CHECKING:
    from .coverage_saver import OwnCoverage
    from .libraries import Libraries


class CannotRun(Exception):
    """The run cannot be done as it was asked for."""


class Agent:
    def __init__(self, link: Link, start: commands.Start, variables: Variables) -> None:
        inside.allow_tracing_by(start.supervisor)
        self.link = link
        self.start = start
        self.is_lead = start.role == "lead"
        self.stacks = Stacks(link)
        self.leaks = Leaks(link, start.keeper)
        self.tracker = Tracker(link, start, self.leaks, variables)
        self.experiment: Any = None
        self.has_successor = False
        self.is_finishing = False
        self.saw_failure = False  # of a test or a module, here or in what this lead has replayed
        self.explanation = ""  # of a status other than 0 that no test explains
        self.last_output = ""  # what the runner printed after its tests, if none of them failed
        self._variables = variables
        self._coverage: OwnCoverage | None = None
        self._libraries: Libraries | None = None
        self._module: str | None = None

    def prepare(self, runner: str) -> None:
        """Do what must come before any of the user's code."""
        start = self.start
        garbage.shorten_exit(start.fast)
        if start.caller_path:
            sys.path[:] = start.caller_path
        if start.coverage:
            from .coverage_saver import OwnCoverage

            self._coverage = OwnCoverage(start.coverage)
            self.tracker.after_each.append(self._coverage.saver.save_if_due)
        if start.lists_preloadable:
            from .libraries import Libraries

            self._libraries = Libraries(self.link)
        if start.experiment:
            try:
                self.experiment = importlib.import_module(".experiments", __package__).start(start.experiment, runner)
            except ValueError as error:
                raise CannotRun(str(error)) from None

    def send_ready(self) -> None:
        self._variables.queue_changes(self.link)
        self.link.send(messages.Ready())

    # Collection.

    def follow_imports(self) -> None:
        """From before the suite's code is imported, until `send_collected`."""
        if self._libraries:
            self._libraries.follow()

    def announce_module(self, name: str | None) -> None:
        if name != self._module:
            self._module = name
            self.link.send(messages.Collecting(name))
            self.link.exit_if_closed()
            garbage.limit_growth(inside.own_memory()[0])

    @contextlib.contextmanager
    def collecting(self, module: str) -> Iterator[None]:
        """The module is on the clock, and owns the processes that its import starts."""
        __tracebackhide__ = True
        self.announce_module(module)
        owner, pid, error = Owner(module, "session"), Real.getpid(), None
        self.leaks.enter(owner)
        try:
            yield
        except BaseException as raised:
            error = raised
            raise
        finally:
            exit_if_forked(pid, error)
            self.leaks.leave(owner)

    def send_module_report(self, report: messages.ModuleReport) -> None:
        self._variables.queue_changes(self.link)
        self.link.send(report)

    def send_collected(
        self, tests: list[messages.CollectedTest], deselected: list[str], order: Literal["free", "kept", "strict"]
    ) -> None:
        if self._libraries:
            self._libraries.send()
        self._variables.queue_changes(self.link)
        self.link.send(messages.Collected(deselected, order, tests))
        garbage.resume(self.start.fast)

    def receive_selection(self) -> tuple[commands.Select, commands.RunTests]:
        """For a serial lead that has sent its tests: the selection, and the tests that it is to run itself."""
        selection = self.link.receive(commands.Select)
        given = self.link.receive(commands.RunTests)
        self.tracker.accept(given)
        return selection, given

    def ask_for_successor(self) -> bool:
        """For a serial lead that has run its tests: learn whether another lead follows."""
        self.link.send(messages.QueueEmpty())
        self.has_successor = self.link.receive(commands.Finish).has_successor
        return self.has_successor

    # The end.

    def send_finishing(self, status: int) -> None:
        self.is_finishing = True
        self.link.send(messages.Finishing(status))

    def finish(self, status: int, exiting: bool = False) -> None:
        if exiting and self._coverage:
            self._coverage.stop()
        self._variables.queue_changes(self.link)
        reason, output = (self.explanation, self.last_output) if status else ("", "")
        self.link.send(messages.Finished(status, exiting, reason, output))
        self.stacks.catch_fatal_signals()  # pytest turns the handlers off as it closes


def preload(modules: Sequence[str], search_path: Sequence[str], optional: bool = False) -> None:
    """Import the modules as the tests would find them."""
    own_path = sys.path[:]
    sys.path[:] = search_path or own_path
    try:
        for name in modules:
            try:
                importlib.import_module(name)
            except Exception as error:
                if not optional:
                    raise CannotRun(f"--preload {name}: {type(error).__name__}: {error}") from None
    finally:
        sys.path[:] = own_path + [entry for entry in sys.path if entry not in (*search_path, *own_path)]
