"""What a run is to do, once the command line and the settings file have had their say."""

from dataclasses import dataclass, field
from pathlib import Path

from proctor._config.plans import WantedArtifact
from proctor._model.job import Job
from proctor._model.settings import Settings


@dataclass(frozen=True)
class Rounds:
    limit: int | None = 1
    until_fail: bool = False

    @classmethod
    def of(cls, settings: Settings) -> "Rounds":
        return cls(settings.repeat or (None if settings.until_fail else 1), settings.until_fail)

    def title(self, number: int) -> str:
        return "" if self.limit == 1 else f"round {number}" + (f" of {self.limit}" if self.limit else "")


@dataclass(frozen=True)
class Task:
    """A step of a plan, or the one command of any other run. Its fields are what it has beyond the whole run's."""

    job: Job
    skip_reason: str = ""
    stop_on_failure: bool = False
    rounds: Rounds | None = None  # it then runs them in a row, in the run's first round
    deadline: float = 0.0
    wipe: tuple[str, ...] = ()
    artifacts: list[WantedArtifact] = field(default_factory=list)
    json: Path | None = None
    junitxml: Path | None = None


@dataclass(frozen=True)
class Agenda:
    command: str
    settings: Settings
    tasks: list[Task]
    plan: str | None = None
    place: str = ""  # where the plan is written, for errors
    keep: bool = True  # false where pytest is only asked for its help or version
    preamble: list[str] = field(default_factory=list)  # lines to print first


def time_left(deadline: float, elapsed: float) -> float:
    """The deadline for a scratch run within another run. As ever, 0 is no limit."""
    return max(deadline - elapsed, 0.001) if deadline else 0.0
