"""Decides, from the requirements, whether a run or one of its steps may start."""

import os
from typing import TYPE_CHECKING

from msgspec.structs import replace

from proctor._config.conditions import Condition, parse_condition
from proctor._engine.engine import Engine
from proctor._engine.run import Run
from proctor._model import events
from proctor._model.job import Job
from proctor._model.summary import Incident
from proctor._model.text import plural
from proctor._plan.request import RunRequest, time_left
from proctor._report.terminal.console import Terminal
from proctor._store.masking import Masker

if TYPE_CHECKING:
    from proctor._plan.requirements import Finding


def gpus_for_header(request: RunRequest) -> list[str] | None:
    """None unless an option asks about GPUs, since loading the driver's library takes time."""
    here = [task for task in request.tasks if not (task.skip_reason or task.elsewhere)]
    for settings in (request.settings, *(task.job.settings for task in here)):
        if settings.gpus or any(parse_condition(text).kind == "gpus" for text in settings.require):
            from proctor._plan.requirements import list_gpus

            return list_gpus(settings)
    return None


class RequirementChecker:
    """Each check returns why the work may not start, or an empty text if it may."""

    def __init__(self, engine: Engine, run: Run, request: RunRequest, terminal: Terminal) -> None:
        self._engine = engine
        self._run = run
        self._request = request
        self._terminal = terminal
        self._met: list[object] = []

    def check_whole_run(self) -> str:
        """A plan's imports are tried with the runner of its first step that has tests."""
        jobs = [task.job for task in self._request.tasks if not (task.skip_reason or task.elsewhere)]
        if not jobs:
            return ""
        first = min(jobs, key=lambda job: job.runner == "exec")
        job = replace(first, settings=self._request.settings, name=None)
        return self._check(job, job.settings.require)

    def check_step(self, job: Job) -> str:
        """Just before the step, so that it can require what an earlier one builds."""
        wanted = job.settings.require
        if job.runner == "exec":
            wanted = tuple(text for text in wanted if text not in self._request.settings.require)
        return self._check(job, wanted)

    def _check(self, job: Job, wanted: tuple[str, ...]) -> str:
        if not wanted:
            return ""
        from proctor._plan.requirements import cache_key

        unmet = 0
        for condition in map(parse_condition, wanted):
            if cache_key(condition, job) in self._met:
                continue
            if (finding := self._examine(condition, job)) is None:
                return "the run was stopped while its requirements were being checked"
            self._record(finding, job)
            if finding.met:
                self._met.append(cache_key(condition, job))
            unmet += not finding.met
        return f"{plural(unmet, 'requirement was', 'requirements were')} not met" if unmet else ""

    def _examine(self, condition: Condition, job: Job) -> "Finding | None":
        from proctor._plan.imports import Imported, probe_import
        from proctor._plan.requirements import judge_import, judge_machine

        if condition.kind != "import":
            return judge_machine(condition, job.settings)
        if self._run.expired:
            return None
        limit = time_left(self._request.settings.deadline, self._run.elapsed())
        imported = probe_import(self._engine, condition.name, job, limit)
        if imported is None and (self._engine.interrupted or self._run.expired):
            return None
        return judge_import(condition, imported or Imported(error="the deadline came first"))

    def _record(self, finding: "Finding", job: Job) -> None:
        mask = Masker({**os.environ, **job.settings.env})  # an import's error may quote the environment
        text = mask(f"step {job.name} {finding}" if job.name else str(finding))
        self._terminal.print(f"proctor: {text}", "" if finding.met else "red")
        if finding.met:
            if finding.condition.kind == "import":
                self._run.record(events.Noted(text))
            return
        incident = finding.incident or Incident(kind="gate", phase="startup", detail=mask(str(finding)))
        incident = replace(incident, report=mask(incident.report))
        placed = replace(incident, phase="startup", subject=job.name, step=job.name, round=job.round, worker=None)
        self._run.record(events.Happened(replace(placed, at=self._run.elapsed(), fatal=finding.incident is not None)))
