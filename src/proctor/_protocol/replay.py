"""The records that a lead replays into its runner's reporting. A `worker` is the number of one worker process."""

from typing import Any, Literal, NamedTuple

from .messages import Passed, Report, TestPhase


class WorkerStarting(NamedTuple):
    """The lead answers with `messages.WorkerConfigured`."""

    worker: int
    name: str  # "gw0"


class WorkerCollected(NamedTuple):
    worker: int
    ids: list[str] | None  # None if they are those of `Selected`


class WorkerDown(NamedTuple):
    worker: int
    output: dict[str, Any] | None  # None unless it finished cleanly
    error: str | None
    was_ready: bool


class Selected(NamedTuple):
    """More tests join the run."""

    ids: list[str]
    deselected: list[str]
    complete: bool  # no more will
    groups: list[str]  # each test's `xdist_group`; empty unless the suite has a scheduler of its own


class Module(NamedTuple):
    data: Any  # of a `messages.ModuleReport`


class LostModule(NamedTuple):
    """Its import ended the process."""

    name: str
    text: str


class MissingReport(NamedTuple):
    """Stands for the reports that a process did not live to send."""

    phase: TestPhase
    verdict: Literal["crashed", "timeout"] | None  # None: only the teardown's report is missing
    text: str = ""
    duration: float = 0.0
    retry: bool = False
    quarantined: bool = False
    asks: bool = False  # the supervisor waits for `messages.CrashHandled`


class Test(NamedTuple):
    """One attempt, or all that a plugin made in place."""

    worker: int
    test: int
    id: str
    reports: list[Passed | Report | MissingReport]


class WarningRecorded(NamedTuple):
    data: Any  # of a `messages.WarningRecorded`


class Line(NamedTuple):
    """To print as it is, on a line of its own."""

    text: str


class Stopped(NamedTuple):
    """The run ends early, as a worker's `messages.Stopping` or the supervisor has decided."""

    kind: Literal["usage", "internal", "interrupt", "exit", "shouldfail", "shouldstop"]
    reason: str
    status: int | None
    report: str = ""
