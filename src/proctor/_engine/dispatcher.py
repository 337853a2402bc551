"""Runs a pytest or unittest suite: takes the workers' events in one order, asks the scheduler, and sends commands."""

import contextlib
from collections.abc import Iterable
from typing import Any

from proctor._engine import failures, scheduling
from proctor._engine.deaths import Deaths
from proctor._engine.environment import Environment
from proctor._engine.lead_link import LeadLink
from proctor._engine.pool import Pool
from proctor._engine.run_state import RunState
from proctor._engine.sessions import Session, Sessions
from proctor._engine.step import StepRecord
from proctor._engine.suite_record import SuiteRecord
from proctor._model import verdicts
from proctor._model.errors import UsageError
from proctor._model.job import Job
from proctor._protocol import commands, messages, replay
from proctor._schedule import decisions
from proctor._schedule.catalog import Test
from proctor._schedule.decisions import Assignment, Decision
from proctor._schedule.restarts import Exit
from proctor._schedule.scheduler import Outcome, Scheduler
from proctor._schedule.starts import FIRST_LEAD
from proctor._store import durations
from proctor._worker import events

_NAP = 0.008  # seconds for which quick tests' messages pile up, so that the supervisor is not woken for each
_QUICK_AFTER = 20  # tests, from which a serial lead's messages may wait


class Dispatcher:
    def __init__(
        self,
        state: RunState,
        job: Job,
        environment: Environment,
        record: StepRecord,
        pool: Pool,
        choose: scheduling.Chooser | None,
    ) -> None:
        self._state = state
        self._job = job
        self._devices = environment.own_devices
        self._record = record
        self._pool = pool
        self._suite = SuiteRecord(state, job, record)
        self._sessions = Sessions(state, job, environment, record, pool, narrows=choose is not None)
        self._link = LeadLink(state, job, record, pool)
        self._deaths = Deaths(record, self._suite, self._sessions, self._link)
        self._failures = failures.Failures(job.settings.retry_on)
        self._setup = scheduling.SchedulerSetup(job, environment, choose)
        self._scheduler: Scheduler | None = None  # until the first lead has said how the suite is configured
        self._delayed: list[tuple[float, decisions.StartWorker]] = []  # each with its time on the clock
        self._import_seconds: dict[str, float] = {}  # of the modules that were collected on demand
        self._usage_error = ""
        self._is_over = False  # no process may start any more

    @property
    def scheduler(self) -> Scheduler:
        assert self._scheduler
        return self._scheduler

    # The loop.

    def run(self) -> None:
        """Raises UsageError if the suite cannot be run as it is asked."""
        pool, link = self._pool, self._link
        first = Assignment("suite", devices=self._devices, reports=True)
        link.attach(self._sessions.start_lead(FIRST_LEAD, first))
        self._sessions.start_template_early()
        with contextlib.closing(link.feed):
            while pool.workers or self._delayed:
                ready = pool.wait(min([link.due, *(due for due, _ in self._delayed)]))
                if pool.now.stop and not self._is_over:
                    self._halt(for_good=True)
                elif self._state.is_winding_down:
                    self._wind_down()
                had_news = False
                for number, event in pool.poll(ready):
                    self._handle(self._sessions.live[number], event)
                    had_news = True
                self._start_delayed()
                if link.feed.is_live and self.scheduler.is_done:
                    self._end_replay()
                link.answer_if_due()
                self._record.flush(pool.now)
                if had_news and self._may_nap():
                    self._state.resources.sleep(_NAP)
        self._conclude()

    def _may_nap(self) -> bool:
        """Whether every process is busy with quick tests, and needs no answer soon."""
        for session in self._sessions.live.values():
            if session.role == "worker":
                if not self.scheduler.is_well_supplied(session.number):
                    return False
            elif not self._link.feed.is_live:
                return session.finished_tests > _QUICK_AFTER and self._pool.workers[session.number].progress.has_queue
        return len(self._sessions.live) > 1

    def _handle(self, session: Session, event: Any) -> None:
        """The first cases are met in every test."""
        match event:
            case events.TestBegan():
                test = session.added.get(event.test.number, event.test)
                self._record.began(test.number, session.name, session.process.runner_pid, event.at)
            case events.TestEnded():
                self._on_test_ended(session, event)
            case messages.WantsTests():
                self._obey(self.scheduler.on_wants_tests(session.number, event.running))
            case messages.Returned() | events.QueueClaimed():
                self._obey(self.scheduler.on_returned(session.number, event.tests, type(event) is messages.Returned))
            case messages.WarningRecorded():
                if not event.repeats or self._suite.is_news("warning", repr(event.data)):
                    self._link.feed.add(replay.WarningRecorded(event.data))
            case events.Happened(announce=True):
                session.timed_out = session.is_explained = True
                self._deaths.announce(session, event.incident, session.name)
            case events.Happened():
                self._record.happened(event.incident, session.name)
            case events.Slow():
                self._link.say(event.text)
            case events.FixtureTried():
                self._sessions.note_fixture(event)
            case messages.Added():
                self._on_added(session, event)
            case events.WorkerExit():
                self._on_exit(session, event)
            case _:
                self._follow_session(session, event)

    def _follow_session(self, session: Session, event: Any) -> None:
        """What a process says once or a few times, in the order in which it does."""
        match event:
            case messages.Hello():
                session.is_connected = True
                self._sessions.begin(session)
            case messages.Refused():
                self._refuse(event.reason)
            case messages.Configured() if self._scheduler is None:
                self._on_configured(event)
            case messages.Ready():
                session.ready_at = session.collecting_since = self._pool.now.elapsed
            case messages.Listed():
                self._on_listed(session, event)
            case messages.ModuleReport():
                self._on_module(session, event)
            case messages.Collected():
                self._on_collected(session, event)
            case messages.Preloadable():
                self._on_preloadable(session, event)
            case messages.Stopping():
                self._on_stopping(session, event)
            case messages.WorkerOutput():
                session.workeroutput = event.output
            case messages.Finished():
                session.finished = event
            case _ if session.role == "lead":
                self._follow_lead(session, event)
            case _:
                self._suite.take(session, event)

    def _follow_lead(self, lead: Session, event: Any) -> None:
        match event:
            case messages.WantsReplay():
                self._link.feed.ask(event.shows_workers)
                if event.wants_to_stop and self._link.feed.is_live:
                    self._halt()
            case messages.WorkerConfigured():
                self._link.note_node(event)
                if worker := self._sessions.live.get(event.worker):
                    worker.node = event
                    self._sessions.begin(worker)
            case messages.Planned():
                self._obey(self.scheduler.on_planned(event.lanes))
            case messages.CrashHandled() if event.test in self._failures.undecided:
                self._obey(self.scheduler.on_crash_handled(self._failures.undecided.pop(event.test), event.run_again))
            case messages.QueueEmpty():
                self._on_queue_empty(lead)
            case messages.WantsJUnit():
                self._suite.write_junit_drafts()
                self._send(lead.number, commands.Proceed())
            case messages.Closing() if self._link.feed.is_live:  # a hook of its own has ended the session
                self._halt()
                self._go_on_without_lead()
            case _:
                self._suite.take(lead, event)

    # Decisions.

    def _obey(self, made: Iterable[Decision]) -> None:
        for decision in made:
            if self._state.debug:
                self._state.debug.write(self._pool.now.elapsed, "scheduler", decision)
            match decision:
                case decisions.GiveTests():
                    tests, last = decision.tests, decision.last
                    numbers = [test.number for test in tests]
                    quarantined = [test.number for test in tests if test.options.quarantine]
                    command = commands.RunTests(numbers, decision.positions, decision.retryable, quarantined, last)
                    self._send(decision.worker, command, tests)
                case decisions.GiveHint():
                    self._send(decision.worker, commands.Hint(decision.position))
                case decisions.RecallTests():
                    self._send(decision.worker, commands.Recall(decision.last))
                case decisions.TellSelection():
                    self._send(decision.worker, commands.Select(decision.positions, decision.total))
                case decisions.CollectModule():
                    session = self._sessions.live[decision.worker]
                    session.collecting, session.collecting_since = decision.module, self._pool.now.elapsed
                    self._send(decision.worker, commands.Collect(decision.module))
                case decisions.StartWorker():
                    self._delayed.append((self._pool.now.clock + decision.delay, decision))
                case decisions.AddTests():
                    self._suite.add_tests(decision)
                    self._link.announce_tests(decision)
                case decisions.SkipTest():
                    self._suite.skip_test(decision)
                case decisions.TooManyRestarts():
                    self._stop_run(f"more workers died than --max-worker-restart={decision.limit} allows")

    def _send(self, number: int, command: tuple[Any, ...], tests: Iterable[Test] = ()) -> None:
        if worker := self._pool.workers.get(number):
            worker.send(command, tests)

    def _start_delayed(self) -> None:
        """Start the processes whose time has come. Those that are no longer wanted count as stopped."""
        while self._delayed:
            has_workers = self._link.feed.is_live
            is_wanted = not self._is_over and not (has_workers and self.scheduler.halted)
            due, start = first = min(self._delayed, key=lambda each: (each[0], each[1].worker))
            if is_wanted and due > self._pool.now.clock:
                return
            self._delayed.remove(first)
            if not is_wanted:
                self._obey(self.scheduler.on_exit(start.worker, Exit("stopped", "startup"))[1])
            elif has_workers:
                self._start_worker(start)
            else:
                self._link.attach(self._sessions.start_lead(start.worker, start.assignment))

    def _start_worker(self, start: decisions.StartWorker) -> None:
        worker = self._sessions.start_worker(start.worker, start.slot, start.assignment)
        self._link.announce_worker(worker)
        if self._link.lead is None:
            self._improvise_node(worker)

    # Start-up and collection.

    def _on_configured(self, configured: messages.Configured) -> None:
        self._sessions.configured, self._state.resources.plugins = configured, configured.plugins
        self._suite.configure(configured)
        self._link.configure(configured)
        self._scheduler = self._setup.new_scheduler(configured, self._record.step.gated)
        self._obey(self.scheduler.start())
        if self._is_over:
            self._halt(for_good=True)
        if not configured.workers:
            self._state.resources.launcher.discard_spare()

    def _on_listed(self, session: Session, listed: messages.Listed) -> None:
        self._link.announce_collection(session, [], self._suite.selected)
        session.has_collected = True
        self._obey(self.scheduler.on_listed(session.number, listed))

    def _on_module(self, session: Session, report: messages.ModuleReport) -> None:
        session.is_explained = session.is_explained or report.outcome == "failed"
        if report.outcome != "passed" and self.scheduler.defers_module(session.number, report.module or report.name):
            return
        if self._suite.is_news("module", report.name):
            self._suite.add_module(report)
            self._link.publish(session, replay.Module(report.data))
            if report.outcome == "failed":
                self._obey(self.scheduler.on_collection_error())

    def _on_collected(self, session: Session, collected: messages.Collected) -> None:
        known, seconds = len(self._suite.selected), self._pool.now.elapsed - session.collecting_since
        if session.collecting:
            self._import_seconds[session.collecting] = seconds
        try:
            self._obey(self.scheduler.on_collected(session.number, collected))
        except UsageError as error:
            self._refuse(str(error))
            return
        if len(self._suite.selected) > known:
            self._record.step.collection_duration += round(seconds, 6)
        self._link.announce_collection(session, collected.tests, self._suite.selected)
        session.has_collected = True

    def _on_preloadable(self, session: Session, listed: messages.Preloadable) -> None:
        self._sessions.preloading.add(listed)
        if listed.too_early and session.role == "worker":
            self._pool.workers[session.number].dismiss()  # the next one comes from a template without that library
        elif listed.too_early:
            self._record.note(f"{listed.prepared[0]} was imported before the suite could prepare for it; run again")
            self._send(session.number, commands.Proceed())

    def _on_added(self, session: Session, added: messages.Added) -> None:
        """In a mode such as `--setup-only` the runner takes its tests without being given them."""
        selected = () if self._record.step.gated else self._suite.selected
        if (test := next((each for each in selected if each.id == added.id), None)) is None:
            decision = self.scheduler.add_unselected(messages.CollectedTest(added.id, added.module, -1))
            self._obey([decision])
            test = decision.tests[0]
        session.added[added.test] = test

    # Tests.

    def _on_test_ended(self, session: Session, ended: events.TestEnded) -> None:
        test = session.added.get(ended.test.number, ended.test)
        session.finished_tests += 1
        self._suite.add_attempts(test, ended)
        outcome = self._judge_failure(session, test, ended) if failures.is_bad(ended) else "good"
        self._link.announce_attempt(session, test, ended, outcome)
        self._obey(self.scheduler.on_test_finished(session.number, test, ended.attempts[-1].duration, outcome))
        self._check_session_timeout()

    def _judge_failure(self, session: Session, test: Test, ended: events.TestEnded) -> Outcome:
        was_given = test is ended.test  # else a plugin runs it by itself, and would do so in the next process too
        may_retry = was_given and self.scheduler.may_retry(test)
        outcome = self._failures.judge(ended, may_retry, lead_decides=was_given and self._link.handles_crashes)
        session.is_explained = session.is_explained or not (ended.retry or test.options.quarantine)
        will_die_again = self._failures.has_died_twice(test) or not self._record.step.gated
        if not was_given and failures.has_died(ended) and will_die_again:
            self._halt(for_good=True)
        return outcome

    def _check_session_timeout(self) -> None:
        """pytest-timeout's. A first serial lead sees to it by itself."""
        limit = self._sessions.configured.session_timeout if self._sessions.configured else 0.0
        if limit and self._pool.now.elapsed - self._record.step.start > limit and not self.scheduler.halted:
            self._stop_run(f"session-timeout: {limit} sec exceeded")

    def _on_queue_empty(self, lead: Session) -> None:
        if lead.timed_out and self._job.settings.private:  # it has left the rest to a process with new directories
            queued = self._pool.workers[lead.number].progress.queued
            self._obey(self.scheduler.on_returned(lead.number, queued, answered=True))
        lead.has_successor = self.scheduler.on_queue_empty(lead.number)
        self._send(lead.number, commands.Finish(lead.has_successor))

    # Stopping early.

    def _halt(self, for_good: bool = False) -> None:
        self._is_over = self._is_over or for_good
        if self._scheduler:
            self._obey(self._scheduler.halt(for_good))

    def _wind_down(self) -> None:
        if self._scheduler and not self._scheduler.halted:
            self._halt()
            if (lead := self._link.lead) and not self._record.step.workers:  # it was given all its tests at once
                self._send(lead.number, commands.Recall(last=True))

    def _stop_run(self, reason: str) -> None:
        self._suite.add_own_stop(reason)
        self._link.feed.add(replay.Stopped("shouldfail", reason, verdicts.RED))
        self._halt()

    def _refuse(self, reason: str) -> None:
        self._usage_error = self._usage_error or reason
        self._halt(for_good=True)
        for worker in self._pool.workers.values():
            worker.dismiss()

    def _on_stopping(self, session: Session, stopping: messages.Stopping) -> None:
        session.is_explained = True
        if session.role == "worker" and stopping.kind == "internal" and session.ready_at is None:
            return  # a failed start, which its exit will show
        self._suite.add_stop(session, stopping)
        if session.role == "worker" and not self._pool.now.stop:
            self._link.feed.add(replay.Stopped(*stopping))
        self._halt(for_good=session.role == "lead")

    def _end_replay(self) -> None:
        """The last worker is gone."""
        feed, stop = self._link.feed, self._pool.now.stop
        if stop and stop.kind != "deadline":
            feed.add(replay.Stopped("interrupt", "KeyboardInterrupt", verdicts.INTERRUPTED))
        elif stop and self._record.is_unfinished:
            feed.add(replay.Stopped("shouldfail", "the deadline has passed", None))
        feed.is_live = False

    # The end of a process.

    def _on_exit(self, session: Session, exit: events.WorkerExit) -> None:
        del self._sessions.live[session.number]
        if exit.exit.died or session.timed_out:
            self._sessions.renew_directories(session)
        if exit.status and exit.status.errno:
            self._refuse(f"the interpreter {exit.status.trouble}")
        elif exit.status and exit.status.status == verdicts.USAGE_ERROR and not session.is_connected:
            self._refuse("the interpreter cannot run proctor's agent")  # it has printed why
        is_scheduled = self._scheduler is not None and (session.role == "worker" or not self._record.step.workers)
        blame, made = self.scheduler.on_exit(session.number, exit.exit) if is_scheduled else (None, [])
        if session is self._link.lead:
            self._link.detach()
        if not self._usage_error:
            self._deaths.report(session, exit, blame)
        if exit.exit.how == "clean" and blame is None and not self._usage_error:
            self._suite.explain_status(session, exit.said_status or 0)
        if session.role == "worker":
            self._link.worker_down(session, exit.exit.how == "clean", exit.incident.detail if exit.incident else None)
        elif not session.has_successor:
            self._suite.take_status(exit, knows_all=self._link.has_told_all(session))
        self._obey(made)
        if session.role == "lead" and self._link.feed.is_live:
            self._go_on_without_lead()

    def _go_on_without_lead(self) -> None:
        """The workers go on, and proctor's own report stands in for the lead's."""
        self._link.detach()
        for worker in list(self._sessions.live.values()):
            if worker.role == "worker" and worker.node is None:
                self._improvise_node(worker)
        self._obey(self.scheduler.on_planned(None))
        while self._failures.undecided:
            self._obey(self.scheduler.on_crash_handled(self._failures.undecided.popitem()[1], run_again=False))

    def _improvise_node(self, worker: Session) -> None:
        worker.node = None if self.scheduler.halted else self._link.improvise_node(worker)
        if worker.node:
            self._sessions.begin(worker)
        else:
            self._halt()
            self._pool.workers[worker.number].dismiss()

    # The end of the step.

    def _conclude(self) -> None:
        if self._usage_error:
            raise UsageError(self._state.recorder.mask(self._usage_error))
        self._suite.settle_status(is_share=self._setup.has_chosen)
        self._suite.note_unused_overrides(self._setup.resolver, self._sessions.lost_modules)
        if self._state.keep:
            durations.remember(self._state.recorder.results.latest_tests(), self._import_seconds)
        self._sessions.close()
