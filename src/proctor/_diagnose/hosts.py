"""What `compare` and `hunt` need of the place where their work runs. A cluster can stand in for this machine."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from proctor._engine.trials import TrialResult
from proctor._model.job import Job
from proctor._model.settings import Settings
from proctor._model.summary import Summary


class TrialHosts(Protocol):
    """`Engine` is one."""

    @property
    def interrupted(self) -> int | None:
        """The signal that asked proctor to stop."""

    def run_trials(
        self,
        argv: list[str],
        trials: Iterable[tuple[str, Settings]],
        jobs: int,
        on_result: Callable[[TrialResult], None],
    ) -> None:
        """Run a command once for each arm's name and settings, `jobs` at a time on each host."""


class JobHosts(Protocol):
    """`SideBySide` is one."""

    @property
    def slots(self) -> int:
        """How many jobs can run at once."""

    def run_jobs(self, jobs: Sequence[Job]) -> list[Summary | None]:
        """Run each job whole and unrecorded, within its `settings.deadline`. None for one that was lost or stopped."""
