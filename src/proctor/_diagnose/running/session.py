"""All the runs of one `why` or `hunt`: their budget, and the files that they start from. They leave no record."""

from __future__ import annotations

import contextlib
import json
import math
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from proctor._diagnose.experiments import Stopped
from proctor._diagnose.running.project_files import ProjectFiles
from proctor._diagnose.running.side_by_side import SideBySide
from proctor._engine.engine import Engine
from proctor._model.job import Job
from proctor._model.summary import Summary
from proctor._model.text import show_duration
from proctor._plan.wipe import wipe
from proctor._store.runs import project_root

Notes = defaultdict[str, list[Any]]  # what `_agent.experiments` sent, by topic

_TIME_TO_STOP = 3.0  # seconds of the budget that are kept for ending the last run


@dataclass(frozen=True)
class Result:
    summary: Summary
    duration: float
    notes: Notes = field(default_factory=lambda: defaultdict(list))

    @property
    def expired(self) -> bool:
        return any((each.kind, each.phase) == ("timeout", "run") for each in self.summary.incidents)


@contextlib.contextmanager
def open_session(engine: Engine, budget: float, slots: int) -> Iterator[Session]:
    """A `budget` of 0 is no limit. `slots` is how many runs may go side by side."""
    with tempfile.TemporaryDirectory(prefix="proctor-") as scratch:
        session = Session(engine, budget, slots, scratch)
        with contextlib.closing(session.files):
            yield session


class Session:
    def __init__(self, engine: Engine, budget: float, slots: int, scratch: str) -> None:
        self.engine, self.budget, self.slots = engine, budget, slots
        self.started = time.monotonic()
        self.runs = 0
        self._real_ids: dict[str, str] = {}  # of the tests in whose ids a secret is masked
        self._sharing_tests: set[str] = set()  # that were seen to use what a run beside theirs could use too
        self._tests_seen: set[str] = set()
        self._end = self.started + budget - min(_TIME_TO_STOP, budget / 10) if budget else math.inf
        self._root, self._scratch = str(project_root()), scratch
        self.files = ProjectFiles(self._root, os.path.join(scratch, "backup"))

    def real_id(self, test: str) -> str:
        """The id by which the runner knows a test."""
        return self._real_ids.get(test, test)

    def time_left(self) -> float:
        return self._end - time.monotonic()

    def why_it_stopped(self) -> str:
        return (
            "It was interrupted" if self.engine.interrupted else f"The budget of {show_duration(self.budget)} ran out"
        )

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """A smaller budget, for one part of the work."""
        whole, self._end = self._end, min(self._end, time.monotonic() + seconds)
        try:
            yield
        finally:
            self._end = whole

    def deadline(self, share: float = 1.0) -> float:
        """For the next run, with 0 for none. Raises Stopped."""
        if self.engine.interrupted or (left := self.time_left()) <= 0:
            raise Stopped
        return left * share if left < math.inf else 0.0

    def execute(self, job: Job, hidden: Collection[str] = (), share: float = 1.0) -> Result:
        """With the `hidden` files out of the way, and within this share of the time that is left. Raises Stopped."""
        result = self._execute(job, hidden, share)
        if doubts := self.files.take_doubts():  # a second run tells whether its tests made these changes, or the user
            with contextlib.suppress(Stopped):
                if not self._execute(job, hidden, share).expired:
                    self.files.settle(doubts, self.files.take_doubts())
        return result

    def _execute(self, job: Job, hidden: Collection[str], share: float) -> Result:
        deadline, notes = self.deadline(share), Notes(list)
        wipe(job.settings.wipe)
        start, job = time.monotonic(), self._watched(job)
        with self.files.hiding(hidden, notes):
            run = self.engine.open_run(deadline=deadline, keep=False)
            try:
                run.execute(job)
            finally:
                summary = run.finish()
                notes |= _take_notes(job)
        notes["found"] = self.files.possible_leftovers(notes["found"])
        self._real_ids |= {
            each.id: real for each in summary.tests if (real := run.recorder.real_id(each.id)) != each.id
        }
        result = self._count(Result(summary, time.monotonic() - start, notes))
        if self.engine.interrupted or (result.expired and share == 1):
            raise Stopped
        return result

    def are_independent(self, tests: Collection[str]) -> bool:
        """Whether each has run, and was not seen to write a file under a fixed name, bind a port or start a child."""
        if self.files.has_unseen_writes:
            return False
        return self._tests_seen.issuperset(tests) and self._sharing_tests.isdisjoint(tests)

    def execute_side_by_side(self, jobs: Sequence[Job]) -> list[Result] | None:
        """None if a test turned out to share something after all, so that the results cannot be trusted."""
        deadline, start = self.deadline(), time.monotonic()
        jobs = [self._watched(replace(job, settings=replace(job.settings, deadline=deadline))) for job in jobs]
        together = Notes(list)
        with self.files.hiding((), together):
            summaries = SideBySide(self.engine, self.slots).run_jobs(jobs)
            all_notes = list(map(_take_notes, jobs))
            for topic, values in (item for notes in all_notes for item in notes.items()):
                together[topic] += values
        if not any(together["shares"]):
            self.files.settle(self.files.take_doubts(), {})
        self.deadline()
        duration, pairs = time.monotonic() - start, zip(summaries, all_notes, strict=True)
        results = [self._count(Result(summary, duration, notes)) for summary, notes in pairs if summary]
        is_sound = len(results) == len(jobs) and not any(together["shares"])
        return results if is_sound and not any(each.expired for each in results) else None

    def _watched(self, job: Job) -> Job:
        self.runs += 1
        notes = os.path.join(self._scratch, f"notes-{self.runs}")
        watching = {"activity": "on", "quick_exit": True, "root": self._root, "notes": notes}
        return replace(job, experiment=watching | job.experiment)

    def _count(self, result: Result) -> Result:
        self._tests_seen.update(test.id for test in result.summary.tests if test.attempts)
        self._sharing_tests.update(result.notes["shares"])
        return result


def _take_notes(job: Job) -> Notes:
    notes = Notes(list)
    with contextlib.suppress(FileNotFoundError):
        with open(job.experiment["notes"], "rb") as file:
            for line in file:
                with contextlib.suppress(ValueError):  # a limit on files' size may have cut it short
                    topic, value = json.loads(line)
                    notes[topic].append(value)
        os.unlink(job.experiment["notes"])
    return notes
