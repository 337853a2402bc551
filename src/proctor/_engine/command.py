"""`exec`: any command as one test."""

from __future__ import annotations

import errno
import os
import shlex
from typing import TYPE_CHECKING

from proctor._engine import post_mortem
from proctor._engine.devices import Devices
from proctor._engine.supervised import Supervised
from proctor._model import events
from proctor._model.settings import DEFAULT_TIMEOUT, RetryCause
from proctor._model.summary import Attempt, Verdict
from proctor._model.text import clean

if TYPE_CHECKING:
    from proctor._engine.stage import Stage
    from proctor._process.launch import Launch

RETRY_CAUSES: dict[Verdict, RetryCause] = {"crashed": "crash", "timeout": "timeout", "failed": "failure"}
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126  # as shells have it


class Command(Supervised):
    """One attempt."""

    def __init__(self, stage: Stage, name: str, launch: Launch) -> None:
        super().__init__(stage, "main")
        self.subject, self.phase = name, "call"
        self._log = launch["log"]
        self._log_start = os.path.getsize(self._log) if self._log else 0
        self._start = stage.run.elapsed()
        self._leaks_alive = len(stage.run.leaks.alive)
        self.test_began = self._start
        self.set_clock(DEFAULT_TIMEOUT if stage.settings.timeout is None else stage.settings.timeout)
        self.slot = stage.engine.start(launch, self.child, agent=False)

    def tick(self) -> None:
        self.pid = self.child.pid

    def doing(self) -> str:
        return f"{self.subject} running"

    def output(self) -> dict[str, str]:
        return {"stdout": post_mortem.tail_of(self._log, self._log_start)} if self._log else {}

    async def attempt(self) -> Attempt:
        await self.watch()
        stage, status = self.stage, self.child.status
        attempt = Attempt(verdict="not_run", pid=self.child.pid, start=self._start, leaks_alive=self._leaks_alive)
        attempt.duration = attempt.call_duration = round(stage.run.elapsed() - self._start, 6)
        attempt.activities = [activity for activity, _ in self.children.values()]
        if stage.settings.timings:
            attempt.cpu, attempt.cpu_wait = self.child.cpu, sum(waited for _, waited in self.children.values())
        if self.intervention in (None, "timeout"):
            if self.child.errno:
                attempt.verdict, attempt.message = "failed", f"{self.subject} {self.child.trouble}"
                attempt.status = _NOT_FOUND if self.child.errno == errno.ENOENT else _NOT_EXECUTABLE
                stage.say(attempt.message)
            elif self.intervention is None and status is not None and status >= 0:
                attempt.verdict, attempt.status = "failed" if status else "passed", status
                attempt.message = f"exited with status {status}" if status else ""
                await self.report_leftovers()
            else:
                self._record_mishap(attempt)
        if attempt.verdict != "passed":
            attempt.output = {name: stage.text(text) for name, text in self.output().items() if text}
        if await self.clear_tree():
            stage.engine.release(self.slot)
        return attempt

    def _record_mishap(self, attempt: Attempt) -> None:
        if self.intervention is None:
            self.examine_remains(self.child.status)
        incident = self.incident(self.child.status, fatal=False)
        self.stage.happened(incident)
        attempt.verdict = "timeout" if incident.kind == "timeout" else "crashed"
        attempt.signal, attempt.message, attempt.detail = incident.signal, incident.detail, incident.report


async def run_command(stage: Stage) -> None:
    job, settings = stage.job, stage.settings
    name = stage.text(job.name or shlex.join(job.args))
    stage.run.record(events.Selected([(name, "")]))
    devices, owner = Devices(stage), (job.round, "main")
    for retries_left in range(settings.retries, -1, -1):
        attached = job.output != "log"
        launch = stage.surroundings.launch(job.args, owner, stage.log, attached, devices.variables(devices.all))
        command = Command(stage, name, launch)
        attempt = await command.attempt()
        attempt.message = clean(attempt.message)
        stage.run.record(events.Attempted(0, attempt))
        stage.step.runner_status = attempt.status or 0
        if attempt.verdict in ("crashed", "timeout"):
            stage.run.private.renew(owner)
            await devices.wait_until_free(command)
        if not retries_left or RETRY_CAUSES.get(attempt.verdict) not in settings.retry_on or stage.stopping:
            return
        stage.say(f"{name}: {attempt.message}; trying again")
