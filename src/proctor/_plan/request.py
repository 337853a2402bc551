"""What a run is to do, worked out from the command line and the settings file."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec import Struct

from proctor._config.plans import WantedArtifact
from proctor._engine.engine import Engine
from proctor._engine.run import Run
from proctor._model import verdicts
from proctor._model.job import Job
from proctor._model.settings import Settings
from proctor._report.terminal.console import Terminal

# A round that ends with one of these would end the same way every time.
_FINAL_STATUSES = (verdicts.INTERRUPTED, verdicts.USAGE_ERROR, verdicts.NOTHING_COLLECTED)


class Rounds(Struct, frozen=True):
    limit: int | None = 1
    until_fail: bool = False

    @classmethod
    def of(cls, settings: Settings) -> "Rounds":
        return cls(settings.repeat or (None if settings.until_fail else 1), settings.until_fail)

    def ends_with(self, status: int) -> bool:
        """Whether no round follows one that has this status."""
        return status in _FINAL_STATUSES or (self.until_fail and status != verdicts.GREEN)

    def title(self, number: int) -> str:
        return "" if self.limit == 1 else f"round {number}" + (f" of {self.limit}" if self.limit else "")


class Task(Struct, frozen=True):
    """A step of a plan, or the one command of any other run. Its other fields apply to it alone."""

    job: Job
    skip_reason: str = ""
    stop_on_failure: bool = False
    rounds: Rounds | None = None  # its own rounds, which all run during the first round of the plan
    deadline: float = 0.0
    wipe: tuple[str, ...] = ()
    artifacts: list[WantedArtifact] = []
    json: Path | None = None
    junitxml: Path | None = None
    # On a cluster: runs and records those rounds of the job, with its requirements and rechecks, and gives a status.
    elsewhere: Callable[[Engine, Run, Job, Rounds, Terminal], int] | None = None


class RunRequest(Struct, frozen=True):
    command: str
    settings: Settings
    tasks: list[Task]
    plan: str | None = None
    place: str = ""  # where the plan is written, for errors
    keep: bool = True  # false where pytest is only asked for its help or version
    preamble: list[str] = []  # lines to print first
    # What must be up for the length of the run: a cluster's connection. It gives the request to run within it.
    connect: Callable[["RunRequest", Engine, Terminal], AbstractContextManager["RunRequest"]] | None = None


def time_left(deadline: float, elapsed: float) -> float:
    """The deadline for a side run, such as a recheck, within another run. 0 is no limit."""
    return max(deadline - elapsed, 0.001) if deadline else 0.0
