"""What a worker tells its owner. It also passes on those of the agent's messages that concern more than itself."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from proctor._model.summary import Attempt, Incident
from proctor._protocol.messages import Passed, Report
from proctor._protocol.replay import MissingReport
from proctor._schedule.catalog import Test
from proctor._schedule.restarts import Exit
from proctor._worker.leaks import Leftovers
from proctor._worker.process import ExitStatus
from proctor._worker.snapshot import Snapshot

Reason = Literal["timeout", "memory", "deadline", "signal", "dismissed"]  # why proctor stepped in


class TestBegan(Struct):
    __test__ = False

    test: Test
    at: float


class TestEnded(Struct):
    __test__ = False

    test: Test
    attempts: list[Attempt]
    reports: Sequence[Passed | Report]
    complete: bool = True  # false if it was cut short
    retry: bool = False  # the agent has promised another attempt
    line: int = 0
    missing: MissingReport | None = None  # what its process did not live to report


class Happened(Struct, frozen=True):
    incident: Incident
    announce: bool = False  # say so at once, rather than only in the final report


class Slow(Struct, frozen=True):
    text: str


class Seen(Struct, frozen=True):
    """By `proctor.testing`, or by an adapter for a plugin."""

    what: str
    at: float
    test: Test | None
    facts: dict[str, str | float | None]


class FixtureTried(Struct, frozen=True):
    """The setup of a fixture that lasts longer than a test."""

    name: str
    test: Test
    trouble: str  # how it crashed or timed out; empty if it did neither


class QueueClaimed(Struct, frozen=True):
    """Recalled tests that the process can no longer begin, though it has not answered yet."""

    tests: list[int]


class CutShort(Struct, frozen=True):
    """What a process was doing when the whole run was stopped."""

    subject: str | None
    module: str
    worker: str
    is_test: bool
    at: float
    seconds: float  # for which it had been at it
    snapshot: Snapshot


class WorkerExit(Struct, frozen=True):
    """The process is gone, and so is its tree but for `left`."""

    status: ExitStatus | None  # how it ended; None if proctor ended it
    reason: Reason | None  # why proctor stepped in
    left: Leftovers | None  # what may outlive it for now
    exit: Exit  # the same in short, for the scheduler
    said_status: int | None
    said_finished: bool
    incident: Incident | None  # of a death, unless it has been reported already
    doing: str  # where it was, in words
    log_tail: str  # where it left before it had collected, without an incident to show its output
