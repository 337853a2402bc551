"""What a process is doing, as far as it has said."""

from typing import ClassVar

from msgspec import Struct

from proctor._model.summary import Phase
from proctor._worker.attempts import RunningTest


class Starting(Struct):
    phase: ClassVar[Phase] = "startup"


class Collecting(Struct):
    phase: ClassVar[Phase] = "collect"
    module: str | None = None


class Idle(Struct):
    """Between tests."""

    phase: ClassVar[Phase] = "run"


class Replaying(Struct):
    """A lead is showing what happened in other processes."""

    phase: ClassVar[Phase] = "run"


class Running(Struct):
    test: RunningTest
    phase: Phase = "setup"
    in_phase: bool = False  # rather than in the runner's own work before or after it
    whole_due: float | None = None  # where one limit covers all its phases


class Closing(Struct):
    phase: ClassVar[Phase] = "shutdown"
    status: int | None = None  # that it has said it will exit with
    finished: bool = False  # its closing hooks are done


State = Starting | Collecting | Idle | Replaying | Running | Closing
