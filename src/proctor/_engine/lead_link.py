"""What the lead is told of other processes: their reports, to replay, and proctor's notices, to print."""

import math
from collections.abc import Sequence
from typing import Any

from proctor._engine.live_view import live_lines
from proctor._engine.pool import Pool
from proctor._engine.replay_feed import ReplayFeed
from proctor._engine.run_state import RunState
from proctor._engine.sessions import Session
from proctor._engine.step import StepRecord
from proctor._model.job import Job
from proctor._model.text import clean
from proctor._protocol import messages, replay
from proctor._schedule.catalog import Test
from proctor._schedule.decisions import AddTests
from proctor._schedule.scheduler import Outcome
from proctor._worker.events import TestEnded


class LeadLink:
    def __init__(self, state: RunState, job: Job, record: StepRecord, pool: Pool) -> None:
        self.lead: Session | None = None  # None once it takes no more records
        self.feed = ReplayFeed(state.recorder.directory)
        self._state = state
        self._job = job
        self._record = record
        self._pool = pool
        self._groups: dict[Session, list[tuple[Any, ...]]] = {}  # records that are held back, to be shown together
        self._group_ends: dict[Session, str] = {}
        self._latest_node: messages.WorkerConfigured | None = None
        self._configured: messages.Configured | None = None

    def configure(self, configured: messages.Configured) -> None:
        self._configured = configured
        self.feed.is_live = configured.workers > 0

    @property
    def handles_crashes(self) -> bool:
        """Whether a hook in the lead wants a say in what follows a worker's death."""
        return self.lead is not None and self._configured is not None and self._configured.handles_crashes

    def has_told_all(self, lead: Session) -> bool:
        """Whether this lead knows of every test, so that its own report is whole."""
        return self.feed.is_drained if self._record.step.workers else lead.assignment.reports

    def attach(self, lead: Session) -> None:
        self.lead = lead
        self.feed.rewind()

    def detach(self) -> None:
        self.lead = None
        self.feed.forget_request()

    @property
    def due(self) -> float:
        return self.feed.due if self.lead else math.inf

    def answer_if_due(self) -> None:
        pool = self._pool
        if self.lead and pool.now.clock >= self.feed.due:
            lead = pool.workers[self.lead.number]
            others = (worker for worker in pool.workers.values() if worker is not lead)
            lead.send(self.feed.answer(pool.now.clock, lambda: self._masked(live_lines(others, pool.now))))

    def _masked(self, lines: list[str]) -> list[str]:
        return list(map(self._state.recorder.mask, lines))

    def publish(self, session: Session, record: tuple[Any, ...], urgent: bool = False) -> None:
        if session in self._groups:
            self._groups[session].append(record)
        else:
            self.feed.add(record, urgent)

    def say(self, text: str) -> None:
        """While the lead has the terminal's cursor, notices go through it."""
        if self.lead and self.feed.is_live and self._job.output == "inherit":
            if line := self._state.console.notice(self._state.recorder.mask(text)):
                self.feed.add(replay.Line(line))
        else:
            self._record.say(text)

    # Tests.

    def announce_tests(self, added: AddTests) -> None:
        tests = added.tests if self.feed.is_live else ()  # a serial lead collects them itself
        groups = [test.collected.group for test in tests] if self._configured and self._configured.has_scheduler else []
        record = replay.Selected([test.id for test in tests], list(added.deselected), added.complete, groups)
        self.feed.add(record, urgent=True)

    def announce_attempt(self, session: Session, test: Test, ended: TestEnded, outcome: Outcome) -> None:
        reports: list[Any] = list(ended.reports)
        asks = outcome == "undecided"
        if ended.missing:
            quarantined = bool(test.options.quarantine)
            reports.append(ended.missing._replace(retry=outcome == "retry", quarantined=quarantined, asks=asks))
        if ended.complete and reports:
            self.publish(session, replay.Test(session.number, test.number, test.id, reports), urgent=asks)

    # Workers.

    def announce_collection(
        self, session: Session, found: Sequence[messages.CollectedTest], selected: list[Test]
    ) -> None:
        if session.role == "worker" and not session.has_collected:
            ids = [test.id for test in found]
            is_selection = len(ids) == len(selected) and ids == [test.id for test in selected]
            self.feed.add(replay.WorkerCollected(session.number, None if is_selection else ids))

    def announce_worker(self, worker: Session) -> None:
        self.feed.add(replay.WorkerStarting(worker.number, worker.name), urgent=True)
        modules = worker.assignment.modules
        if modules and worker.assignment.purpose != "survey" and self._job.settings.isolate != "none":
            title = clean(self._state.recorder.mask(modules[0]))
            if marks := self._state.console.group_marks(title):
                self._groups[worker], self._group_ends[worker] = [replay.Line(marks[0])], marks[1]

    def note_node(self, node: messages.WorkerConfigured) -> None:
        self._latest_node = node

    def improvise_node(self, worker: Session) -> messages.WorkerConfigured | None:
        """When the lead has died, a new worker gets what the last one got. None if there never was one."""
        if self._latest_node is None:
            return None
        return messages.WorkerConfigured(worker.number, self._latest_node.workerinput | {"workerid": worker.name}, None)

    def worker_down(self, worker: Session, is_clean: bool, error: str | None) -> None:
        if len(group := self._groups.pop(worker, [])) > 1:
            for record in (*group, replay.Line(self._group_ends.pop(worker))):
                self.feed.add(record, urgent=True)
        output = worker.workeroutput if is_clean else None
        self.feed.add(replay.WorkerDown(worker.number, output, error, was_ready=worker.ready_at is not None))
