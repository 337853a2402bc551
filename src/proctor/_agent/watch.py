"""What every runner tells the supervisor about the tests that it runs. A test is its index in this process's list."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from subprocess import CalledProcessError
from typing import Any, NoReturn

from . import procfs
from .evidence import Evidence
from .leaks import Leaks, Owner
from .link import Link
from .plain import text_of
from .real import Real

LONGEST_DETAIL = 60_000  # characters of a traceback, and of each captured stream, that the run's record keeps
LONGEST_MESSAGE = 2_000


class Watch:
    def __init__(self, link: Link, orders: dict[str, Any]) -> None:
        self.link = link
        self.orders = orders
        self.evidence = Evidence(link)
        self.leaks = Leaks(link, orders["keeper"], ends_them=orders["leaks"] in ("kill", "fail"))
        self.may_retry: set[int] = set()  # the tests that have a retry left
        self.retries_asked = False
        self._owners: list[Owner] = []  # of the running test: itself and its own fixtures
        self._failed = self._retrying = self._child_crashed = False
        self._timed = orders["timings"]
        self._usage = (0.0, 0.0)

    def begin(self, test: int, name: str) -> None:
        self.link.send("begin", test, Real.monotonic())
        self.link.leave_if_abandoned()
        self._failed = self._retrying = self._child_crashed = False
        self._owners = [Owner(name)]
        self.leaks.enter(self._owners[0])
        if self._timed:
            self._usage = _usage()

    def own_fixture(self, name: str) -> Owner:
        """An owner that ends with the running test."""
        self._owners.append(owner := Owner(name))
        return owner

    def finish(self, test: int, whole: bool = True) -> None:
        """`whole` is false for a test that was cut short."""
        usage = [now - before for now, before in zip(_usage(), self._usage, strict=True)] if self._timed else None
        for owner in self._owners:
            self.leaks.leave(owner, ended=whole)
        self._owners = []
        self.leaks.judge()
        self.link.send("finish", test, Real.monotonic(), whole, usage)
        self.link.leave_if_abandoned()

    def note_error(self, error: BaseException) -> None:
        """See whether a phase ended because a child process died."""
        for cause in _causes(error):
            if isinstance(cause, CalledProcessError) and cause.returncode < 0:
                self._child_crashed = True
                self.link.send("child-died", _program(cause.cmd), -cause.returncode)
            elif hasattr(type(cause), "proctor_child_crash") or "proctor_child_crash" in vars(cause):
                self._child_crashed = True

    def will_retry(self, test: int, failed: bool) -> bool:
        """Whether this attempt is to be followed by another. Its first failure decides."""
        if failed and not self._failed:
            self._failed = True
            causes = self.orders["retry_on"]
            self._retrying = test in self.may_retry and (
                "failure" in causes or (self._child_crashed and "crash" in causes)
            )
            self.retries_asked = self.retries_asked or self._retrying
        return self._retrying

    def leave_if_forked(self, pid: int, error: BaseException | None) -> None:
        """End a copy that was forked since `pid` was read, and has fallen back into the runner."""
        if Real.getpid() != pid:
            _leave(error)


def _causes(error: BaseException) -> list[BaseException]:
    """The error, or the members of a group. What was caught and turned into another error is the test's own verdict."""
    members = getattr(error, "exceptions", None) if type(error).__name__.endswith("ExceptionGroup") else None
    return [cause for member in members for cause in _causes(member)] if members else [error]


def _program(command: object) -> str:
    first = command[0] if isinstance(command, (list, tuple)) and command else command
    return os.fsdecode(first) if isinstance(first, bytes) else text_of(first)


def _usage() -> tuple[float, float]:
    waited = procfs.read("/proc/self/schedstat").split()[1:2]
    return sum(Real.times()[:4]), int(waited[0]) / 1e9 if waited else 0.0


def _leave(error: BaseException | None) -> NoReturn:
    status = int(error is not None)
    with contextlib.suppress(BaseException):
        if not isinstance(error, SystemExit):
            if error:
                traceback.print_exception(error)
        elif error.code is None or isinstance(error.code, int):
            status = (error.code or 0) & 0xFF
        else:
            print(error.code, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    Real.exit(status)
