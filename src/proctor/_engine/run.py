"""A run, as its caller sees it: it executes one job after another, and gives one summary."""

import contextlib
import errno
import traceback
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from proctor._engine.command import Command
from proctor._engine.dispatcher import Dispatcher
from proctor._engine.environment import Environment
from proctor._engine.pool import Pool
from proctor._engine.run_state import RunState
from proctor._engine.scheduling import Chooser
from proctor._engine.step import StepRecord, blank_step
from proctor._model import events, verdicts
from proctor._model.errors import UsageError
from proctor._model.job import Job
from proctor._model.summary import Incident, Step, Summary
from proctor._model.summary_builder import SummaryBuilder


class Run:
    def __init__(self, state: RunState) -> None:
        self.recorder = state.recorder
        self._state = state

    @property
    def results(self) -> SummaryBuilder:
        return self.recorder.results

    @property
    def directory(self) -> Path | None:
        return self.recorder.directory

    @property
    def junit_paths(self) -> list[Path]:
        """The JUnit files that pytest's own configuration has asked for."""
        return self._state.junit_paths

    def elapsed(self) -> float:
        return self._state.elapsed()

    def record(self, event: events.Event) -> None:
        self.recorder.record(event)

    def deadline(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        """A further deadline, for what is executed within."""
        return self._state.deadlines.within(seconds)

    @property
    def expired(self) -> bool:
        """Whether a deadline has passed. To find that it has is to record it."""
        if incident := self._state.deadlines.take_incident():
            self.record(events.Happened(replace(incident, at=self.elapsed())))
        return self._state.deadlines.passed

    @property
    def is_interrupted(self) -> bool:
        """By a signal, or by `cancel`."""
        self._state.resources.signals.read()
        return self._state.interruption() is not None

    def cancel(self) -> None:
        """Stop this run as Ctrl-C would, but not the engine. Any thread may call it."""
        self._state.cancelled = True

    @property
    def is_cancelled(self) -> bool:
        return self._state.cancelled

    def wind_down(self) -> None:
        """Let the running tests end, and start no others. Any thread may call it."""
        self._state.is_winding_down = True

    def execute(self, job: Job, choose: Chooser | None = None) -> Step:
        """Raises UsageError if the job cannot be done as it is asked."""
        if self.is_interrupted:
            self.skip(job, "not_run", "interrupted")
        elif self.expired:
            self.skip(job, "not_run", "the deadline has passed")
        else:
            self._execute(job, choose)
        return self.results.latest_step()

    def _execute(self, job: Job, choose: Chooser | None) -> None:
        state, launcher = self._state, self._state.resources.launcher
        environment = Environment.for_job(state, job)
        record, pool = StepRecord(state, job, environment), Pool(state)
        try:
            with environment.under_load():
                if job.runner == "exec":
                    Command(state, job, environment, record, pool).run()
                else:
                    Dispatcher(state, job, environment, record, pool, choose).run()
        except UsageError:
            record.step.runner_status = verdicts.USAGE_ERROR
            if pool.workers:
                launcher.end_everything()
            raise
        except Exception as error:  # a fault in proctor itself still ends every process, and leaves red reports
            launcher.end_everything()
            if isinstance(error, OSError) and error.errno == errno.EMFILE:
                raise UsageError("too few file descriptors for so many processes; raise `ulimit -n`") from None
            record.step.runner_status, record.step.reported = verdicts.INTERNAL_ERROR, False
            detail, report = f"internal error in proctor: {error!r}", traceback.format_exc()
            record.happened(Incident(kind="error", phase="run", detail=detail, report=report, fatal=True))
        finally:
            for incident in pool.end_leftovers():
                record.happened(incident)
            launcher.end_job(keep_templates=job.forked)
            record.end()

    def skip(self, job: Job, state: Literal["skipped", "not_run"], reason: str) -> None:
        self.record(events.StepStarted(replace(blank_step(job, self.elapsed()), state=state, reason=reason)))

    def end_leaks(self) -> None:
        """End the processes that were to be kept until the run's end."""
        kept, self._state.kept = self._state.kept, []
        for incident in self._state.end_leftovers(kept, everything=True):
            self.record(events.Happened(replace(incident, at=self.elapsed())))

    def finish(self) -> Summary:
        self.end_leaks()
        signals = self._state.resources.signals
        signals.read()
        interruption = self._state.interruption()
        if interruption and not any(each.kind == "interrupted" for each in self.results.incidents):
            self.record(events.Happened(interruption))
        if sum(each.signal is not None for each in self.results.incidents) > 1:
            from proctor._model.bursts import find_bursts

            for burst in find_bursts(self.results.summary()):
                self.record(events.Happened(burst))
        self.record(events.RunEnded(self.elapsed(), signals.stop))
        summary = self.recorder.finish()
        self._state.close()
        return summary
