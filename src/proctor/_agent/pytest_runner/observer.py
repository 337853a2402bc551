"""Tells the supervisor of each test, phase and report. This is the per-test path: keep it short."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator
from typing import Any

import pytest

from ..._os.real import Real
from ..._protocol import messages
from ..._protocol.messages import TestPhase
from ..agent import Agent
from ..forks import exit_if_forked
from ..plain import plain, text_of
from . import internals, reports
from .collection import Collection


def _phase_hook(phase: TestPhase) -> Callable[[Observer, pytest.Item], Generator[None]]:
    @pytest.hookimpl(wrapper=True, trylast=True)
    def hook(self: Observer, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        tracker = self._tracker
        if item is not self._item:
            self._collection.note_stranger(item)
            tracker.enter(phase, self._number_of(item) if phase == "call" else tracker.numbering.find(item))
        elif phase != "setup" or tracker.phase != "setup":  # the first setup was announced with the test
            tracker.enter(phase)
        if tracker.is_last_test:
            internals.choose_teardown_late(item.session, lambda _: None)
        pid, is_nested = Real.getpid(), tracker.interruptible
        try:
            try:
                if tracker.ends_run and phase != "teardown":
                    tracker.interruption = tracker.ends_run
                else:
                    tracker.interruptible = True
                    yield
            finally:
                tracker.interruptible = is_nested
            if tracker.interruption:  # the test has swallowed the exception, or must not even start
                raise tracker.timeout_error(tracker.interruption)
        except BaseException as error:
            exit_if_forked(pid, error)
            self._phase_raised(item, error)
            if tracker.interruption and type(error).__name__ == "CancelledError":
                raise tracker.timeout_error(tracker.interruption, error) from error.__context__
            raise
        exit_if_forked(pid, None)
        if phase == "call":
            for caught in internals.errors_kept_by_unittest(item):
                tracker.note_error(caught)

    return hook


class Observer:
    __name__ = "proctor-agent"  # `proctor._plugin` looks for it by this name

    def __init__(self, agent: Agent, collection: Collection) -> None:
        self.replaying = False  # a successor is going through what an earlier lead has reported
        self.runs_tests = True  # false in a lead that has workers
        self._agent, self._link, self._tracker = agent, agent.link, agent.tracker
        self._collection = collection
        self._item: pytest.Item | None = None  # the one whose protocol is running
        self._name = ""
        self._excusing = False
        self._tracker.timeout_type = pytest.fail.Exception  # pytest goes on with the other finalizers only for this

    def pytest_configure(self, config: pytest.Config) -> None:
        self._config = config

    def _number_of(self, item: pytest.Item) -> int:
        number = self._tracker.numbering.find(item)
        return self._collection.add(item) if number is None else number

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if self._item is not None:  # a plugin runs one test within another
            return (yield)
        tracker, experiment = self._tracker, self._agent.experiment
        if (number := tracker.numbering.take(item)) is None:
            if self._collection.find(item.nodeid) is not item and item not in reversed(item.session.items):
                return (yield)  # it may be a plugin's group of tests; if it is a test, its call will show that
            number = self._collection.add(item)
        if not self._excusing and tracker.may_excuse(number):
            self._excusing = True
            self._config.pluginmanager.register(_Excuses(self._agent, self._subject))
            reports.OwnStatuses.register(self._config)
        internals.reset_if_run_before(item)
        self._item, self._name = item, item.nodeid
        tracker.begin(number, self._name)
        pid, complete = Real.getpid(), False
        try:
            if experiment:
                experiment.before_test(self._name, item)
            result = yield
            if experiment:
                experiment.after_test(self._name, item)
            complete = True
            return result
        finally:
            exit_if_forked(pid, None)
            self._item = None
            line = item.location[1]
            tracker.finish(complete, line + 1 if type(line) is int else 0)

    pytest_runtest_setup = _phase_hook("setup")
    pytest_runtest_call = _phase_hook("call")
    pytest_runtest_teardown = _phase_hook("teardown")

    def _phase_raised(self, item: pytest.Item, error: BaseException) -> None:
        tracker = self._tracker
        tracker.note_error(error)
        self._link.send(messages.PhaseRaised())
        if tracker.interruption:
            self._config.pluginmanager.register(_TimeoutReport(tracker.interruption.text))
            reports.OwnStatuses.register(self._config)
        if tracker.is_last_test:
            internals.choose_teardown_late(item.session, lambda _: None)
        if tracker.ends_run:
            item.session.shouldfail = tracker.ends_run.text  # so the teardown ends every fixture

    # Reports.

    def _subject(self, report: pytest.TestReport) -> int | None:
        """The test that a report of this process is about. Plugins may report on another, or dress up its id."""
        if self._item is not None and report.nodeid == self._name:
            return self._tracker.test
        if self.replaying or not self.runs_tests:
            return None
        item = self._collection.find(report.nodeid)
        return self._tracker.test if item is None else self._number_of(item)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.outcome == "failed":
            self._agent.saw_failure = True
        if (test := self._subject(report)) is None:
            return
        phase: Any = report.when if report.when in ("setup", "teardown") else "call"
        if passed := reports.pass_message(test, phase, report):
            try:
                self._link.queue(passed)
            except ValueError:
                self._link.queue(passed._replace(data=plain(passed.data)))
        elif not (self._tracker.ends_run and reports.verdict_of(report)):  # a test that was cut short has not failed
            self._tracker.send_report(reports.test_message(test, phase, report, self._config))
        if phase == "teardown" and test != self._tracker.test:
            self._link.send(messages.TestFinished(test, True))

    def pytest_warning_recorded(
        self, warning_message: warnings.WarningMessage, when: str, nodeid: str, location: Any
    ) -> None:
        # Each lead meets the warnings of its own start and collection.
        is_news = when == "runtest" or (when == "collect" and not self._agent.is_lead)
        if is_news and self.runs_tests and not self.replaying:
            category = warning_message.category
            kind = (category.__module__, category.__name__) if category else ("builtins", "Warning")
            place = (warning_message.filename, warning_message.lineno)
            data = plain((text_of(warning_message.message), kind, place, when, nodeid, location))
            self._link.send(messages.WarningRecorded(when != "runtest", data))


class _Excuses:
    """Keeps from `-x` and the exit status a failure that will be retried, or is quarantined."""

    def __init__(self, agent: Agent, subject: Callable[[pytest.TestReport], int | None]) -> None:
        self._tracker, self._subject = agent.tracker, subject

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        __tracebackhide__ = True
        test, outcome, excuse = self._subject(report), report.outcome, None
        failed = reports.outcome_of(report) == "failed"
        if test is not None and (failed or report.when == "call"):  # pytest fails the call of a test for its subtests
            excuse = self._tracker.excuse(test, failed)
        if excuse:
            reports.excuse(report, excuse)
        try:
            return (yield)
        finally:
            if excuse == "retry":
                report.outcome = outcome


class _TimeoutReport:
    """Makes the next report a failure, even for a test that is marked xfail or turned the exception into a skip."""

    def __init__(self, text: str) -> None:
        self._text = text

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        item.config.pluginmanager.unregister(self)
        report = yield
        vars(report).pop("wasxfail", None)
        vars(report)["proctor_verdict"] = "timeout"
        report.outcome = "failed"
        if report.longrepr is None or isinstance(report.longrepr, tuple):
            report.longrepr = f"Timeout: {self._text}"
        return report
