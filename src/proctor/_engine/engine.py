"""The engine: it owns proctor's signals and every keeper, and sees to it that nothing outlives it."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from proctor._engine.resources import Resources
from proctor._engine.run import Run
from proctor._engine.run_state import DraftWriter, RunState
from proctor._model.job import Console, Silent
from proctor._model.settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Self

    from proctor._engine.trials import TrialResult


class Engine:
    """One for a process. Its processes are looked after only while one of its methods, or a run's, is being called."""

    def __enter__(self) -> "Self":
        self._resources = Resources()
        self._runs: list[RunState] = []
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._resources.launcher.close()
            for state in self._runs:
                state.close()
        finally:
            self._resources.signals.close()

    @property
    def interrupted(self) -> int | None:
        """The signal that has asked proctor to stop."""
        self._resources.signals.read()
        return self._resources.signals.stop

    def open_run(
        self,
        command: str = "run",
        console: Console | None = None,
        plan: str | None = None,
        deadline: float = 0.0,
        keep: bool = True,
        gpus: Sequence[str] = (),
        write_drafts: DraftWriter | None = None,
    ) -> Run:
        """Begin a run. Without `keep` it leaves no trace."""
        state = RunState(self._resources, command, console or Silent(), plan, deadline, keep, gpus, write_drafts)
        self._runs = [*(each for each in self._runs if not each.is_closed), state]
        return Run(state)

    def run_trials(
        self,
        argv: list[str],
        trials: Iterable[tuple[str, Settings]],
        jobs: int,
        on_result: Callable[["TrialResult"], None],
    ) -> None:
        """Run the command once for each arm's name and settings in `trials`, `jobs` at a time."""
        from proctor._engine.trials import Trials

        run = self.open_run("exec", keep=False)
        try:
            Trials(self._runs[-1], argv).run(iter(trials), jobs, on_result)
        finally:
            run.finish()

    def poll(self) -> None:
        """Between runs: let a template that is starting get on with its imports."""
        self._resources.wait([], 0.0)

    def discard_processes(self) -> None:
        """End the idle keepers and templates, which would go on starting tests in the old working directory."""
        self._resources.launcher.end_everything()

    def discard_templates(self) -> None:
        """What they have imported is out of date."""
        self._resources.launcher.end_job(keep_templates=False)
