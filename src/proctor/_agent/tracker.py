"""Follows the running test: tells the supervisor of its phases, interrupts it, and decides whether a failure counts."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from subprocess import CalledProcessError
from typing import Literal

from .._os import inside, processes
from .._os.real import Real
from .._protocol import commands, messages
from .._protocol.messages import TestPhase
from . import event_loops
from .leaks import Leaks, Owner
from .link import Link
from .numbering import Numbering
from .plain import text_of
from .variables import Variables

LONGEST_DETAIL = 60_000  # characters of a traceback, and of each captured stream, that the run's record keeps
LONGEST_MESSAGE = 2_000

# An exception in the middle of these would tear a message, or lose track of a process.
_NOT_INTERRUPTIBLE = (Link.__module__, Leaks.__module__)


class Timeout(BaseException):
    """Raised in a test whose time is up."""

    __module__ = "proctor"


class Tracker:
    def __init__(self, link: Link, start: commands.Start, leaks: Leaks, variables: Variables) -> None:
        self.numbering = Numbering(link)
        self.timeout_type: type[BaseException] = Timeout  # a runner may put in one that it knows
        self.after_each: list[Callable[[], None]] = []  # called when a test is over, before that is reported
        self.test: int | None = None
        self.phase: TestPhase | None = None  # the last that was announced
        self.interruptible = False  # the runner is inside that phase, and takes an exception for its failure
        self.in_shared_teardown = False  # of a fixture that lasts longer than a test
        self.interruption: commands.Interrupt | None = None  # that this phase has had
        self.ends_run: commands.Interrupt | None = None
        self.is_last_test = False  # the others are left to a new process: after its timeout, or a lead's recall
        self._link, self._start, self._leaks, self._variables = link, start, leaks, variables
        self._is_recallable = start.role == "lead" and start.narrows  # a share of a cluster's run may be
        self._retryable: set[int] = set()
        self._quarantined: set[int] = set()
        self._owners: list[Owner] = []  # the running test, and its own fixtures
        self._causes: set[str] = set()  # of its failure, as `--retry-on` names them
        self._retries: bool | None = None  # None until its first failure
        self._memory: tuple[int, int] | None = None
        self._cpu = (0.0, 0.0)
        inside.on_interrupt(self._on_signal)

    def accept(self, command: commands.RunTests) -> None:
        self._retryable.difference_update(command.tests)
        self._retryable.update(command.retryable)
        self._quarantined.update(command.quarantined)

    # Tests and phases.

    def begin(self, test: int, name: str) -> None:
        """The test's setup begins with this."""
        self.test, self.phase = test, "setup"
        self._retries = self.interruption = None
        self._causes.clear()
        self._link.send(messages.TestStarted(test, Real.monotonic()))
        self._link.exit_if_closed()
        self._owners = [Owner(name, "test")]
        self._leaks.enter(self._owners[0], has_just_looked=self._memory is not None)  # as the last test ended
        self._memory = self._memory or inside.own_memory()
        if self._start.timings:
            self._cpu = inside.own_cpu_times()

    def enter(self, phase: TestPhase, test: int | None = None) -> None:
        """`test` is for a phase that a plugin runs outside of its test's own protocol."""
        self.phase, self.interruption = phase, None
        if phase == "setup":
            self._causes.clear()  # a plugin may be running the test again
        elif phase == "call":
            self._variables.queue_changes(self._link)
        elif self._is_recallable and self._link.arrived(commands.Recall):
            self.is_last_test = True
        if (test := self.test if test is None else test) is not None:
            self._link.send(messages.PhaseStarted(test, phase))

    def own_fixture(self, name: str) -> Owner:
        """An owner of processes that ends with the running test."""
        self._owners.append(owner := Owner(name, "test"))
        return owner

    def send_report(self, report: messages.Report) -> None:
        self._variables.queue_changes(self._link)
        self._link.send(report)

    def finish(self, complete: bool, line: int = 0) -> None:
        if (test := self.test) is None:
            return
        self.interruptible = False
        cpu = waited = None
        if self._start.timings:
            cpu, waited = (now - before for now, before in zip(inside.own_cpu_times(), self._cpu, strict=True))
        for owner in self._owners:
            self._leaks.leave(owner, ended=complete)
        self._leaks.report()
        for call in self.after_each:
            call()
        self.test = self.phase = None
        self._owners = []
        resident, peak = now = inside.own_memory()
        (resident_before, peak_before), self._memory = self._memory or now, now
        memory = peak if peak > peak_before else max(resident, resident_before)
        complete = complete and self.ends_run is None
        self._link.send(messages.TestFinished(test, complete, line, memory, resident - resident_before, cpu, waited))
        self._link.exit_if_closed()

    # Failures.

    def note_error(self, error: BaseException) -> None:
        """See whether a phase ended because a child process died."""
        if self.interruption:
            _hide_signal_handler(error)
        for each in _members(error):
            if isinstance(each, CalledProcessError) and (name := _crash_name(each)):
                self._causes.add("crash")
                self._link.send(messages.ChildDied(_program(each.cmd), name))
            elif hasattr(type(each), "proctor_child_crash") or "proctor_child_crash" in vars(each):
                self._causes.add("crash")

    def may_excuse(self, test: int) -> bool:
        return test in self._retryable or test in self._quarantined

    def excuse(self, test: int, failed: bool) -> Literal["retry", "quarantine"] | None:
        """Why the runner must not count this attempt as failed, if it has failed by now. Its first failure decides."""
        if failed and self._retries is None:
            causes = {"timeout"} if "timeout" in self._causes else {"failure", *self._causes}
            blameless = "shared timeout" in self._causes or self.ends_run is not None
            self._retries = test in self._retryable and not blameless and not causes.isdisjoint(self._start.retry_on)
        if self._retries is None:
            return None
        return "retry" if self._retries else "quarantine" if test in self._quarantined else None

    # Timeouts.

    def _on_signal(self) -> None:
        __tracebackhide__ = True
        if self._link.forked or _is_inside(_NOT_INTERRUPTIBLE):
            return  # the supervisor repeats the signal
        if not (self.interruptible or self.test is None):
            return
        for command in self._link.arrived(commands.Interrupt):
            is_due = (command.test, command.phase) == (self.test, self.phase)
            if command.ends_run:
                self.ends_run = command
                is_due = is_due or (self.test is not None and self.phase != "teardown")
            if is_due:
                self.interruption, self.is_last_test = command, self.is_last_test or command.last
                self._causes.add("shared timeout" if self.in_shared_teardown else "timeout")
                self._link.send(messages.Interrupted(self._leaks.of_running_test()))
                # A fixture needs the runner's own exception, or the other fixtures would not be torn down.
                if not (event_loops.cancel_main_task() and self.phase == "call"):
                    raise self.timeout_error(command)

    def timeout_error(self, command: commands.Interrupt, in_place_of: BaseException | None = None) -> BaseException:
        """`in_place_of` is what the test has made of its interruption."""
        kind = self.timeout_type
        if event_loops.may_catch_errors():
            kind = type(kind.__name__, (kind, SystemExit), {"__module__": kind.__module__})
        return kind(f"Timeout: {command.text}").with_traceback(in_place_of.__traceback__ if in_place_of else None)


def _is_inside(modules: tuple[str, ...]) -> bool:
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
        if frame.f_globals.get("__name__") in modules:
            return True
    return False


def _hide_signal_handler(error: BaseException) -> None:
    """End its traceback at the line that was interrupted."""
    entry, last_foreign = error.__traceback__, None
    while entry:
        if not str(entry.tb_frame.f_globals.get("__name__")).startswith("_proctor."):
            last_foreign = entry
        entry = entry.tb_next
    if last_foreign:
        last_foreign.tb_next = None


def _members(error: BaseException) -> list[BaseException]:
    """The error, or the members of a group. An error that the test caught and replaced is not looked at."""
    members = getattr(error, "exceptions", None) if type(error).__name__.endswith("ExceptionGroup") else None
    return [each for member in members for each in _members(member)] if members else [error]


def _crash_name(error: CalledProcessError) -> str | None:
    return processes.crash_name(error.returncode) if isinstance(error.returncode, int) else None


def _program(command: object) -> str:
    first = command[0] if isinstance(command, (list, tuple)) and command else command
    return os.fsdecode(first) if isinstance(first, bytes) else text_of(first)
