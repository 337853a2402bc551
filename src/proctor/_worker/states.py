"""What a process is doing, as far as it has said."""

from dataclasses import dataclass
from typing import ClassVar

from proctor._model.summary import Phase
from proctor._worker.attempts import RunningTest


@dataclass(slots=True)
class Starting:
    phase: ClassVar[Phase] = "startup"


@dataclass(slots=True)
class Collecting:
    phase: ClassVar[Phase] = "collect"
    module: str | None = None


@dataclass(slots=True)
class Idle:
    """Between tests."""

    phase: ClassVar[Phase] = "run"


@dataclass(slots=True)
class Replaying:
    """A lead is showing what happened in other processes."""

    phase: ClassVar[Phase] = "run"


@dataclass(slots=True)
class Running:
    test: RunningTest
    phase: Phase = "setup"
    in_phase: bool = False  # rather than in the runner's own work before or after it
    whole_due: float | None = None  # where one limit covers all its phases


@dataclass(slots=True)
class Closing:
    phase: ClassVar[Phase] = "shutdown"
    status: int | None = None  # that it has said it will exit with
    finished: bool = False  # its closing hooks are done


State = Starting | Collecting | Idle | Replaying | Running | Closing
