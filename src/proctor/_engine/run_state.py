"""What the steps of one run share: its record, its clock, and the processes and directories that outlast a step."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from proctor import __version__
from proctor._engine import provenance
from proctor._engine.deadlines import Deadlines
from proctor._engine.debug import DebugLog
from proctor._engine.private import PrivateDirectories
from proctor._engine.resources import Resources
from proctor._model import events
from proctor._model.job import Console
from proctor._model.summary import Incident, Summary
from proctor._model.text import signal_name
from proctor._store.journal import new_run_id
from proctor._store.recorder import Recorder
from proctor._worker.clock import Now, Stop
from proctor._worker.leaks import Leaks, Leftovers
from proctor._worker.steps import Steps, Task

DraftWriter = Callable[[Summary, Sequence[Path]], None]  # writes JUnit files of the run so far

_HURRIED_GRACE = 0.5  # seconds, after a second request to stop


class RunState:
    def __init__(
        self,
        resources: Resources,
        command: str,
        console: Console,
        plan: str | None,
        deadline: float,
        keep: bool,
        gpus: Sequence[str],
        write_drafts: DraftWriter | None,
    ) -> None:
        self.resources = resources
        self.console = console
        self.keep = keep
        self.write_drafts = write_drafts
        self.deadlines = Deadlines(resources.signals.now, deadline)
        self.private = PrivateDirectories()
        self.leaks = Leaks()
        self.kept: list[Leftovers] = []  # by `--leaks keep` or `--allow-leak`, until the run ends
        self.junit_paths: list[Path] = []  # that pytest's own configuration asks for
        self.cancelled = False
        self.is_winding_down = False
        self.is_closed = False
        self._origin = time.monotonic()
        commit, branch = provenance.checkout() if keep else (None, None)
        start = events.RunStarted(
            format=events.JOURNAL_FORMAT,
            id=new_run_id(),
            version=__version__,
            command=command,
            plan=plan,
            started=time.time(),
            cwd=os.getcwd(),
            commit=commit,
            branch=branch,
            machine=provenance.describe_machine(gpus),
        )
        self.recorder = Recorder(start, keep, os.environ)
        self.debug = DebugLog.if_wanted(self.recorder.directory, self.recorder.mask)

    # Time, and stopping early.

    def elapsed(self) -> float:
        return round(time.monotonic() - self._origin, 6)

    def now(self) -> Now:
        return Now(self.resources.signals.now(), self.elapsed(), self._origin, self._stop())

    def _stop(self) -> Stop | None:
        signals = self.resources.signals
        if signals.stop:
            kind = "interrupt" if signals.stop == signal.SIGINT else "terminate"
            return Stop(kind, signals.from_terminal, repeated=signals.requests > 1)  # type: ignore[arg-type]
        if self.cancelled:
            return Stop("interrupt")
        return Stop("deadline") if self.deadlines.passed else None

    def interruption(self) -> Incident | None:
        """The incident for a signal or a cancellation, if there has been one."""
        signals = self.resources.signals
        if signals.stop == signal.SIGINT and signals.from_terminal:
            detail = "stopped by Ctrl-C"
        elif signals.stop:
            detail = f"stopped by {signal_name(signals.stop)}"
        elif self.cancelled:
            detail = "cancelled"
        else:
            return None
        return Incident(kind="interrupted", phase="run", detail=detail, at=self.elapsed())

    # Processes that outlast their worker.

    def note_ended_leaks(self) -> None:
        for pid in self.leaks.take_ended():
            self.recorder.record(events.LeakEnded(pid, self.elapsed()))

    def end_leftovers(self, leftovers: Sequence[Leftovers], everything: bool) -> list[Incident]:
        """Judge what sessions have left, and end it. Unless `everything` is to end, what may stay is `kept`."""
        signals = self.resources.signals

        def end(left: Leftovers) -> Steps[list[Incident]]:
            def grace() -> float:
                return min(left.settings.grace, _HURRIED_GRACE) if signals.requests > 1 else left.settings.grace

            leaks = (yield from left.judge(None, "shutdown", shares=False)) if left.shared else []
            incidents = leaks + (yield from left.end(grace, everything))
            for incident in incidents:
                incident.worker = left.worker
            return incidents

        running = tasks = [Task(end(each)) for each in leftovers]
        while running := [task for task in running if not task.advance(time.monotonic())]:
            self.resources.sleep(min(task.wake_at for task in running) - time.monotonic())
        for left in leftovers:
            if not everything and left.process.tree():
                self.kept.append(left)
            else:
                self.resources.launcher.release(left.process, is_empty=not left.process.tree())
        self.note_ended_leaks()
        return [incident for task in tasks for incident in task.result]

    def close(self) -> None:
        """Remove what is not to outlast the run. Its processes have ended."""
        if not self.is_closed:
            self.is_closed = True
            self.private.remove()
            if self.debug:
                self.debug.close()
            self.recorder.discard()
