"""Puts what a suite's processes say into the step's record."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from proctor._engine import provenance
from proctor._engine.run_state import RunState
from proctor._engine.sessions import Session
from proctor._engine.step import StepRecord
from proctor._model import events as journal
from proctor._model import verdicts
from proctor._model.job import Job
from proctor._model.overrides import OptionResolver
from proctor._model.summary import BAD, Incident, JUnitOptions, ModuleResult
from proctor._model.text import plural, shorten
from proctor._protocol import messages
from proctor._schedule import decisions
from proctor._schedule.catalog import Test
from proctor._store.files import remove_stale
from proctor._worker import events


class SuiteRecord:
    def __init__(self, state: RunState, job: Job, record: StepRecord) -> None:
        self.selected: list[Test] = []
        self._state = state
        self._job = job
        self._record = record
        self._step = record.step
        self._step.gated = not job.list_only
        self._seen: set[object] = set()
        self._collects_all = False
        self._stop_statuses: list[int] = []  # of each request to stop the run early

    def is_news(self, *what: object) -> bool:
        """For what every process would say again."""
        known = what in self._seen
        self._seen.add(what)
        return not known

    def take(self, session: Session, event: Any) -> None:
        """The events that ask for nothing but a place in the record."""
        step = self._step
        match event:
            case messages.Variables():
                self._state.recorder.add_secrets(event.values)
            case messages.RunsNoTests():
                step.gated = False
            case messages.JUnitFile():
                self._add_junit_file(Path(event.path))
            case messages.JUnitValue(kind="suite") if self.is_news(event):
                step.junit.properties.append((event.name, event.value))
            case messages.FixtureDurations():
                for name, seconds in event.seconds.items():
                    step.fixture_durations[name] = round(step.fixture_durations.get(name, 0.0) + seconds, 6)
            case events.CutShort():
                self._record.cut_short(event)
            case events.Seen(what="note"):
                self._record.note(str(event.facts.get("text")))
            case events.Seen(what="no-evidence"):
                if self.is_news(event.what, detail := str(event.facts.get("detail"))):
                    self._record.happened(Incident(kind="gate", phase="run", subject=step.name, detail=detail))
            case events.Seen():
                test = session.added.get(event.test.number, event.test).number if event.test else None
                self._record.record(journal.Observed(event.what, event.at, test, event.facts))

    def configure(self, configured: messages.Configured) -> None:
        step = self._step
        self._collects_all = configured.collects_all
        step.root, step.python, step.workers = configured.root, configured.python, configured.workers
        step.random_seed, step.packages = configured.random_seed, provenance.packages(configured.sys_path)
        with contextlib.suppress(msgspec.ValidationError):
            step.junit = replace(
                msgspec.convert(configured.junit or {}, JUnitOptions), properties=step.junit.properties
            )
        if not step.settings.dist and configured.dist != "load":
            step.settings = replace(step.settings, dist=configured.dist)
        self._state.recorder.add_secrets({name: value for name, value in configured.environment if value})

    # JUnit files.

    def _add_junit_file(self, path: Path) -> None:
        if self._state.keep and path not in self._state.junit_paths:
            self._state.junit_paths.append(path)
            with contextlib.suppress(OSError):  # then writing it will fail too, and say so
                remove_stale(path)

    def write_junit_drafts(self) -> None:
        """pytest's closing hooks expect to find the files."""
        state, own = self._state, self._job.settings.junitxml
        if state.write_drafts:
            self._record.record(journal.StepEnded(self._record.copy_of_step()))
            summary = state.recorder.results.summary(so_far=state.elapsed())
            state.write_drafts(summary, [*state.junit_paths, *([Path(own)] if own else [])])

    # Collection.

    def add_module(self, report: messages.ModuleReport) -> None:
        if report.outcome == "passed":
            return
        message = report.message
        if report.outcome == "failed":
            message = next((line[1:].strip() for line in message.splitlines()[::-1] if line.startswith("E ")), message)
            detail = shorten("could not be collected: " + message.strip().rpartition("\n")[2], 300)
            name = report.name
            self._record.happened(Incident(kind="error", phase="collect", subject=name, module=name, detail=detail))
        module = ModuleResult(id=report.name, verdict=report.outcome, message=message, detail=report.detail)
        self._step.modules.append(replace(module, file=report.file, line=report.line))

    def add_tests(self, added: decisions.AddTests) -> None:
        self.selected += added.tests
        if added.tests or added.selection:
            self._record.record(journal.Selected([(test.id, test.module) for test in added.tests]))
        for test in added.tests:
            if reason := test.options.quarantine:
                self._record.record(journal.Quarantined(test.number, reason, str(test.options.until or "")))
        if selection := added.selection:
            self._step.shard = selection.shard
            if absent := selection.absent:
                self._record.note(
                    f"{plural(len(absent), 'test')} of the order asked for did not turn up, such as {absent[0]}"
                )

    def skip_test(self, skipped: decisions.SkipTest) -> None:
        test = skipped.test
        if skipped.devices is not None:
            detail = f"needs {plural(test.gpus, 'GPU')}, and this run has {skipped.devices}"
            self._record.happened(
                Incident(kind="gate", phase="setup", subject=test.id, module=test.module, detail=detail)
            )
        elif self.is_news("collections differ"):
            self._record.note(f"processes collected different tests, so some could not run, such as {test.id}")

    # Tests.

    def add_attempts(self, test: Test, ended: events.TestEnded) -> None:
        junit, is_bad = self._step.junit, False
        for attempt in ended.attempts:
            if attempt.verdict in BAD:
                is_bad = True
            elif attempt.output and junit.logging == "no":
                attempt.output = {}
        is_void = ended.complete and not ended.reports and not ended.missing  # a plugin has passed over the test
        line = ended.line if is_bad or junit.family != "xunit2" else 0
        self._record.attempted(test.number, () if is_void else ended.attempts, line)

    # The end of a session.

    def add_stop(self, session: Session, stopping: messages.Stopping) -> None:
        """A session is leaving before its work is done, and says why."""
        is_workers_own = session.role == "worker" and not self._state.now().stop
        self._stop_statuses.append((stopping.status or 0) if is_workers_own else 0)
        if not self.is_news("stop", stopping.kind):
            return
        phase = "startup" if session.ready_at is None else "run" if session.has_collected else "collect"
        incident = Incident(kind="error", phase=phase, detail=stopping.reason, report=stopping.report, fatal=True)  # type: ignore[arg-type]
        if stopping.kind == "usage":
            text = re.sub(r"(?s)^usage: .*?: error: ", "", stopping.reason.strip())  # argparse begins with a synopsis
            first, _, rest = text.partition("\n")
            self._record.happened(replace(incident, detail=first, report=stopping.report or rest), session.name)
        elif stopping.kind == "internal":
            self._record.happened(replace(incident, detail=f"internal error: {stopping.reason}"), session.name)
        elif stopping.kind == "interrupt" and not self._state.interruption():
            self._record.happened(Incident(kind="interrupted", phase="run", detail=stopping.reason), session.name)
        elif stopping.kind == "exit":
            self._record.step.reason = f"the run was ended by pytest.exit: {stopping.reason}"
            self._record.note(self._record.step.reason)

    def add_own_stop(self, reason: str) -> None:
        """A limit that the suite's own options set has been reached."""
        self._stop_statuses.append(verdicts.RED)
        self._step.reason = reason
        self._record.note(reason)

    def take_status(self, exit: events.WorkerExit, knows_all: bool) -> None:
        """From the last lead."""
        self._step.runner_status = exit.said_status or verdicts.GREEN
        self._step.reported = exit.said_finished and knows_all

    def explain_status(self, session: Session, status: int) -> None:
        """Say why a session ended badly, where its tests do not: a coverage threshold, say."""
        if status in (verdicts.GREEN, verdicts.NOTHING_COLLECTED) or self._state.now().stop:
            return
        reason, output = (session.finished.reason, session.finished.output) if session.finished else ("", "")
        if not reason and self._is_explained(session):
            return
        who = self._job.runner if session.role == "lead" else session.name
        detail = reason or f"{who} ended with status {status}, though none of its tests failed"
        if self.is_news("status", detail):
            incident = Incident(kind="error", phase="shutdown", detail=detail, report=output, fatal=True)
            self._record.happened(incident, session.name)

    def _is_explained(self, session: Session) -> bool:
        """A lead's status also stands for what it has replayed."""
        if session.is_explained or session.role == "worker":
            return session.is_explained
        tests = self._state.recorder.results.latest_tests()
        if any(test.verdict in BAD and not test.quarantined for test in tests):
            return True
        is_red = any(each.fatal or each.kind == "interrupted" for each in self._record.incidents)
        return bool(self._stop_statuses) or is_red or any(each.verdict == "failed" for each in self._step.modules)

    # The end of the suite.

    def settle_status(self, is_share: bool) -> None:
        step = self._step
        if not step.reported:  # else the lead has counted them in
            step.runner_status = verdicts.worst([step.runner_status, *self._stop_statuses])
        is_empty_share = not self.selected and (is_share or (step.shard and step.shard.selected))
        if is_empty_share and step.runner_status == verdicts.NOTHING_COLLECTED:
            step.runner_status = verdicts.GREEN

    def note_unused_overrides(self, resolver: OptionResolver, lost_modules: Iterable[str]) -> None:
        """An override that matches no test is worth a word only if no part of the suite was left out."""
        job = self._job
        if not self.selected or not job.settings.overrides:
            return
        is_part = job.name is not None or job.modules is not None or job.order is not None or not self._collects_all
        stopped_early = any(test.verdict == "not_run" for test in self._state.recorder.results.latest_tests())
        uncollected = [*(module.id for module in self._step.modules), *lost_modules]
        for note in resolver.notes(not is_part and not stopped_early, uncollected):
            self._record.note(note)
