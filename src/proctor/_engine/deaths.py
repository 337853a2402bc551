"""Records the death of a suite's process, as the scheduler has laid the blame for it."""

from proctor._engine.lead_link import LeadLink
from proctor._engine.sessions import Session, Sessions
from proctor._engine.step import StepRecord
from proctor._engine.suite_record import SuiteRecord
from proctor._model.summary import Attempt, Incident
from proctor._model.text import shorten
from proctor._protocol import replay
from proctor._schedule.catalog import Test
from proctor._schedule.decisions import Blame, BlameTest, FailedStart, FatalImport
from proctor._worker.events import WorkerExit

_FULLY_REPORTED_STARTS = 2  # of a run of failed starts; with the last one, these tell it all


class Deaths:
    def __init__(self, record: StepRecord, suite: SuiteRecord, sessions: Sessions, link: LeadLink) -> None:
        self._record = record
        self._suite = suite
        self._sessions = sessions
        self._link = link

    def report(self, session: Session, exit: WorkerExit, blame: Blame | None) -> None:
        incident, assignment = exit.incident, session.assignment
        if isinstance(blame, FailedStart):
            self._report_failed_start(session, exit, blame)
        elif incident is None:
            return
        elif isinstance(blame, FatalImport):
            self._report_fatal_import(session, incident, blame)
        elif assignment.purpose == "survey" and assignment.modules is None and exit.exit.during == "collect":
            return  # the module gets another chance, in a process of its own
        else:
            self.announce(session, incident, exit.doing)
            if isinstance(blame, BlameTest):
                self._blame_test(session, incident, blame.test)

    def announce(self, session: Session, incident: Incident, doing: str) -> None:
        """Record an incident, and say so at once rather than only in the final report."""
        self._record.happened(incident, session.name)
        place = f"{shorten(incident.subject, 200)} in {incident.phase}" if incident.subject else doing
        self._link.say(f"{place}: {incident.detail}")

    def _report_failed_start(self, session: Session, exit: WorkerExit, start: FailedStart) -> None:
        detail = f"exited with status {exit.said_status} before it had collected any test"
        incident = exit.incident or Incident(kind="crash", phase="startup", detail=detail, report=exit.log_tail)
        incident.fatal = start.given_up
        if session.role == "worker" or session.number:
            incident.detail = f"{session.name} {incident.detail}; {'given up' if start.given_up else 'trying again'}"
        if not start.given_up and start.count > _FULLY_REPORTED_STARTS:
            incident.report, incident.processes = "", []
        self._record.happened(incident, session.name)
        self._link.say(incident.detail)

    def _report_fatal_import(self, session: Session, incident: Incident, fatal: FatalImport) -> None:
        incident.subject = incident.module = fatal.module
        if self._suite.is_news("fatal import", fatal.module):
            self.announce(session, incident, "")
        if fatal.given_up and fatal.module not in self._sessions.lost_modules:
            self._sessions.lost_modules[fatal.module] = incident.detail
            self._link.publish(session, replay.LostModule(fatal.module, incident.detail))

    def _blame_test(self, session: Session, incident: Incident, test: Test) -> None:
        missing = replay.MissingReport("setup", "timeout" if incident.kind == "timeout" else "crashed", incident.detail)
        assert missing.verdict
        attempt = Attempt(verdict=missing.verdict, phase="setup", worker=session.name, signal=incident.signal)
        attempt.start, attempt.message, attempt.detail = incident.at, incident.detail, incident.report
        attempt.pid = session.process.runner_pid
        self._record.attempted(test.number, [attempt])
        self._link.publish(session, replay.Test(session.number, test.number, test.id, [missing]))
