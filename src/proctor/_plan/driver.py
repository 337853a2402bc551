"""Takes a request through the engine, round by round and step by step."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from proctor._engine.engine import Engine
from proctor._engine.step import blank_step
from proctor._model import events, verdicts
from proctor._model.errors import UsageError
from proctor._model.job import Console, Job
from proctor._model.summary import Incident, Summary
from proctor._model.text import clean
from proctor._plan.preflight import check_python
from proctor._plan.request import Rounds, RunRequest, Task
from proctor._plan.requirement_checker import RequirementChecker, gpus_for_header
from proctor._plan.wipe import wipe
from proctor._report.terminal.console import Terminal

if TYPE_CHECKING:
    from proctor._report.junit.draft import Draft


class Driver:
    def __init__(self, engine: Engine, request: RunRequest, terminal: Terminal, console: Console) -> None:
        self._engine = engine
        self._request = request
        self._terminal = terminal
        self.junit_drafts: list[Draft] = []
        gpus = gpus_for_header(request)
        if gpus is not None:
            terminal.print(f"proctor: GPUs: {', '.join(gpus) or 'none'}")
        self.run = engine.open_run(
            command=request.command,
            console=console,
            plan=request.plan,
            deadline=request.settings.deadline,
            keep=request.keep,
            gpus=gpus or [],
            write_drafts=self._write_drafts if request.keep else None,
        )
        self._requirements = RequirementChecker(engine, self.run, request, terminal)
        self._rounds = Rounds.of(request.settings)

    def drive(self) -> Summary:
        try:
            self._run_rounds()
            self._recheck()
        except UsageError as error:
            self._record_error(self._request.tasks[0].job, error, own_step=False)
        return self.run.finish()

    def _write_drafts(self, summary: Summary, paths: Sequence[Path]) -> None:
        from proctor._report.junit.draft import write_draft

        self.junit_drafts += [write_draft(summary, path) for path in dict.fromkeys(map(Path.absolute, paths))]

    def _run_rounds(self) -> None:
        tasks = self._request.tasks
        if why_not := self._requirements.check_whole_run():
            for task in tasks:
                self._skip(task, 1, why_not)
            return
        for number in self._count(self._rounds):
            if not self._stopped():
                wipe(self._request.settings.wipe)
            status = self._run_round(number)
            if self._rounds.ends_with(status) or all(task.skip_reason or task.rounds for task in tasks):
                break

    def _count(self, rounds: Rounds) -> Iterator[int]:
        for number in itertools.islice(itertools.count(1), rounds.limit):
            if number > 1 and self._stopped():
                return
            yield number

    def _run_round(self, number: int) -> int:
        statuses, why_not = [], ""
        for task in self._request.tasks:
            if number > 1 and (task.rounds or task.skip_reason):
                continue
            if task.skip_reason or why_not or self._stopped():
                self._skip(task, number, why_not or self._stopped())
                continue
            statuses.append(self._run_task(task, number))
            if task.stop_on_failure and statuses[-1] != verdicts.GREEN:
                why_not = f"step {task.job.name} was not green, and has stop-on-failure"
        return verdicts.plan_status(statuses) if self._request.plan else verdicts.worst(statuses)

    def _run_task(self, task: Task, number: int) -> int:
        """Run a step, with all the rounds that it has of its own."""
        statuses = []
        with self.run.deadline(task.deadline) if task.deadline else contextlib.nullcontext():
            if task.elsewhere:  # its rounds run side by side
                return self._run_step(task, number)
            for each in self._count(task.rounds) if task.rounds else [number]:
                statuses.append(self._run_step(task, each))
                if task.rounds and task.rounds.ends_with(statuses[-1]):
                    break
        return verdicts.worst(statuses)

    def _run_step(self, task: Task, number: int) -> int:
        rounds = task.rounds or self._rounds
        logged = rounds.limit != 1 or (self._request.plan is not None and task.job.runner == "exec")
        job = replace(task.job, round=number, output="tee" if logged else "inherit")
        title = ", ".join(filter(None, [job.name and f"step {job.name}", rounds.title(number)]))
        try:
            if task.elsewhere:
                with self._terminal.section(job.name and title):
                    return task.elsewhere(self._engine, self.run, job, task.rounds or Rounds(), self._terminal)
            check_python(job.settings)
            wipe(task.wipe)
            if why_not := self._requirements.check_step(job):
                self._skip(task, number, why_not)
                return verdicts.NO_EVIDENCE
            with self._watching_artifacts(task), self._terminal.section(title or None):
                self.run.execute(job)
        except UsageError as error:
            self._record_error(job, error, own_step=True)
            if job.name:  # the closing report may be hours away
                self._terminal.print(f"proctor: step {job.name} cannot start: {error}", "red")
            return verdicts.USAGE_ERROR
        return verdicts.pytest_status(self.run.results.latest_step())

    def _watching_artifacts(self, task: Task) -> contextlib.AbstractContextManager[None]:
        if not task.artifacts:
            return contextlib.nullcontext()
        from proctor._plan.artifacts import watching

        return watching(self._engine, self.run, task.artifacts)

    def _recheck(self) -> None:
        tasks = [task for task in self._request.tasks if task.job.settings.recheck and not task.elsewhere]
        jobs = {task.job.name: task.job for task in tasks}
        if jobs and not self._stopped():
            from proctor._plan.recheck import recheck

            recheck(self._engine, self.run, jobs, self._request.settings.deadline, self._terminal)

    def _stopped(self) -> str:
        """Why nothing more may start; empty if it may."""
        if self._engine.interrupted:
            return "the run was interrupted"
        return "the deadline had passed" if self.run.expired else ""

    def _skip(self, task: Task, number: int, why_not: str) -> None:
        job = replace(task.job, round=number)
        self.run.skip(job, "skipped" if task.skip_reason else "not_run", task.skip_reason or why_not)
        if task.skip_reason:
            self._terminal.print(f"proctor: step {job.name} is skipped: {task.skip_reason}", "dim")

    def _record_error(self, job: Job, error: UsageError, own_step: bool) -> None:
        """Record a usage error that could not be found before the run began. Its step gets status 4."""
        steps = self.run.results.steps
        if not own_step:
            job = replace(job, round=steps[-1].round + 1 if steps else 1)
        if not steps or steps[-1].name != job.name or steps[-1].round < job.round:
            self.run.record(events.StepStarted(blank_step(job, self.run.elapsed())))
        self.run.record(events.StepEnded(replace(steps[-1], runner_status=verdicts.USAGE_ERROR, gated=False)))
        incident = Incident(kind="error", phase="startup", subject=job.name, detail=clean(str(error)), fatal=True)
        self.run.record(events.Happened(replace(incident, step=job.name, round=job.round, at=self.run.elapsed())))
