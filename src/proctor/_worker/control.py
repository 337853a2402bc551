"""What proctor is doing about a process. What the process itself is doing is in `states`.

Watching -> Inspecting -> Interrupting -> Watching          a timeout to which the test reacts
Watching -> Inspecting -> WindingDown                       Ctrl-C, or the deadline
any of them -> Terminating -> Exited                        it has ended, or is being ended
"""

from typing import Any

from msgspec import Struct

from proctor._model.summary import Incident
from proctor._worker.events import Reason
from proctor._worker.snapshot import Snapshot
from proctor._worker.steps import Task


class Watching(Struct, frozen=True):
    pass


class Inspecting(Struct, frozen=True):
    reason: Reason
    clock_starts: int  # if the clock has started anew by the end, the process was not stuck
    task: Task[Snapshot]
    then_ends: bool = False  # it has had its chance to react


class Interrupting(Struct):
    """An exception is being raised in the test."""

    reason: Reason
    clock_starts: int
    due: float
    seen: Snapshot
    incident: Incident | None  # of a timeout
    reported: bool = False
    answered: bool = False


class WindingDown(Struct):
    """The run is being stopped, and the process may still end by itself."""

    reason: Reason
    since: float
    due: float
    has_heard: bool = False  # of a Ctrl-C


class Terminating(Struct, frozen=True):
    task: Task[list[Any]]


class Exited(Struct, frozen=True):
    pass


Control = Watching | Inspecting | Interrupting | WindingDown | Terminating | Exited
