"""unittest's text result, telling the supervisor of each test and phase."""

from __future__ import annotations

import contextlib
import os
import traceback
import unittest
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._os.real import Real
from ..._protocol import messages
from ..._protocol.messages import TestPhase
from ..agent import Agent
from ..forks import exit_if_forked
from ..plain import plain, shorten, text_of
from ..tracker import LONGEST_DETAIL, LONGEST_MESSAGE, Timeout
from .loading import name_of

__unittest = True  # unittest leaves the frames of such modules out of its tracebacks

_PHASES: dict[str, TestPhase] = {
    "_callSetUp": "setup",
    "_callTestMethod": "call",
    "_callTearDown": "teardown",
    "_callCleanup": "teardown",
    "_run_setup": "setup",  # these three are testtools'
    "_run_test_method": "call",
    "_run_teardown": "teardown",
}
_AS_THEY_ARE = (Timeout, KeyboardInterrupt)
_OUTCOMES: dict[str, Any] = {"addSkip": "skipped", "addExpectedFailure": "xfailed"}


class Text(str):
    """A failure that another process has already put into words."""


class Shown(NamedTuple):
    """From which a lead replays a report."""

    method: str  # of the result
    title: str
    text: str
    excuse: str | None
    ran: bool  # false for a class's or a module's fixture


class _OpenTest:
    def __init__(self, test: Any, number: int) -> None:
        self.test, self.number, self.name = test, number, name_of(test)
        self.started: float | None = None
        self.is_decided = False
        self.has_failed_fixture = False  # a class's or a module's setup failed or skipped during this test
        self.subtest_outcomes: set[str] = set()
        self.raised_in: dict[int, TestPhase] = {}  # by an error's identity; Python 3.10 reports it only at the end

    @property
    def seconds(self) -> float:
        return 0.0 if self.started is None else Real.monotonic() - self.started


class Result(unittest.TextTestResult):
    """A test stays open until the next begins, so that a class's or a module's teardown counts for the last one."""

    def __init__(self, agent: Agent, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.replaying = False
        self._link, self._tracker, self._experiment = agent.link, agent.tracker, agent.experiment
        self._root = os.path.join(os.getcwd(), "")
        self._open: _OpenTest | None = None
        self._fixture_report: messages.Report | None = None  # of the class or module that failed or skipped last
        self._quarantined: list[tuple[Any, str]] = []

    def begin(self, test: Any) -> None:
        self.end()
        numbering = self._tracker.numbering
        if (number := numbering.take(test)) is None:
            number = numbering.add(test, name_of(test), type(test).__module__)
        self._open = _OpenTest(test, number)
        self._tracker.begin(number, self._open.name)

    def enter(self, phase: TestPhase) -> None:
        """Does nothing within that phase, unless it has been interrupted: what is left of it gets a new clock."""
        if self._open and (phase != self._tracker.phase or self._tracker.interruption):
            self._tracker.enter(phase)

    def end(self, complete: bool = True) -> None:
        if (ended := self._open) is None:
            return
        self._open = None
        if complete:
            self._link.queue(messages.Passed(ended.number, "teardown", 0.0, None))
        self._tracker.numbering.forget(ended.test)
        self._tracker.finish(complete)

    def call_interruptibly(self, part: Callable[..., object], /, *arguments: Any, **named: Any) -> object:
        """If it is interrupted, this raises `Timeout`, whatever the part has made of that."""
        tracker, pid = self._tracker, Real.getpid()
        if tracker.ends_run and tracker.phase != "teardown":
            raise tracker.timeout_error(tracker.ends_run)
        is_nested, earlier = tracker.interruptible, tracker.interruption
        try:
            try:
                tracker.interruptible = True
                result = part(*arguments, **named)
            finally:
                tracker.interruptible = is_nested
        except BaseException as error:
            exit_if_forked(pid, error)
            if tracker.interruption is earlier or not tracker.interruption or isinstance(error, _AS_THEY_ARE):
                raise
            raise tracker.timeout_error(tracker.interruption, error) from None
        exit_if_forked(pid, None)
        if tracker.interruption and tracker.interruption is not earlier:
            raise tracker.timeout_error(tracker.interruption)
        return result

    def inherit_fixture_report(self) -> None:
        """unittest says once that a class's or a module's setup failed or skipped; it did so for each of its tests."""
        if self._open and not self._open.has_failed_fixture and (report := self._fixture_report):
            retry = self._tracker.excuse(self._open.number, report.outcome == "failed") == "retry"
            self._tracker.send_report(report._replace(test=self._open.number, retry=retry, data=None))
        self.enter("teardown")
        self._stop_if_last()

    def _stop_if_last(self) -> None:
        if self._tracker.ends_run or self._tracker.is_last_test:
            self.stop()

    # What unittest calls.

    def startTest(self, test: Any) -> None:
        if not self.replaying:
            if self._open is None or self._open.started is not None:
                self.begin(test)
            assert self._open
            if test is not self._open.test:  # a test that runs copies of itself: the first copy takes its place
                self._tracker.numbering.forget(self._open.test)
                self._open.test = test
            if self._experiment:
                self._experiment.before_test(self._open.name, test)
            self._open.started = Real.monotonic()
            with contextlib.suppress(AttributeError, TypeError):
                vars(test).update({name: self._clocked(self._open, name) for name in _PHASES if hasattr(test, name)})
        super().startTest(test)

    def _clocked(self, running: _OpenTest, name: str) -> Callable[..., object]:
        part, phase = getattr(running.test, name), _PHASES[name]

        def run(*arguments: Any, **named: Any) -> object:
            if not (name == "_callCleanup" and self._tracker.interruptible):  # else the test has called `doCleanups`
                self.enter(phase)
            try:
                return self.call_interruptibly(part, *arguments, **named)
            except BaseException as error:
                running.raised_in[id(error)] = self._tracker.phase or phase
                if isinstance(error, Timeout) and name.startswith("_run"):  # testtools would end the whole run
                    raise TimeoutError(*error.args) from error
                if isinstance(error, Timeout) and (outcome := getattr(running.test, "_outcome", None)):
                    outcome.expecting_failure = False
                raise

        return run

    def stopTest(self, test: Any) -> None:
        super().stopTest(test)
        if self.replaying or (running := self._open) is None or test is not running.test:
            return
        for name in _PHASES:
            getattr(test, "__dict__", {}).pop(name, None)
        if not running.is_decided and running.subtest_outcomes:  # unittest has no word for a test with a skipped part
            outcome: Any = "passed" if "passed" in running.subtest_outcomes else "skipped"
            message = "all its subtests skipped" * (outcome == "skipped")
            self._tracker.send_report(messages.Report(running.number, "call", outcome, running.seconds, None, message))
        self.enter("teardown")
        if self._experiment:
            self._experiment.after_test(running.name, test)
        self._stop_if_last()

    def addSuccess(self, test: Any) -> None:
        super().addSuccess(test)
        if not self.replaying and (running := self._open) and test is running.test:
            running.is_decided = True
            self._link.queue(messages.Passed(running.number, "call", running.seconds, self._title(test)))

    def addError(self, test: Any, err: Any) -> None:
        self._add("addError", test, err)

    def addFailure(self, test: Any, err: Any) -> None:
        self._add("addFailure", test, err)

    def addSkip(self, test: Any, reason: str) -> None:
        self._add("addSkip", test, reason)

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        self._add("addExpectedFailure", test, err)

    def addUnexpectedSuccess(self, test: Any) -> None:
        self._add("addUnexpectedSuccess", test)

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err is None:
            if self._open:
                self._open.subtest_outcomes.add("passed")
        elif not self._tell("addFailure" if issubclass(err[0], test.failureException) else "addError", subtest, err):
            return
        super().addSubTest(test, subtest, err)

    def printErrors(self) -> None:
        super().printErrors()
        self.printErrorList("QUARANTINED", self._quarantined)

    def _exc_info_to_string(self, err: Any, test: Any) -> str:
        return err if isinstance(err, Text) else text_of(super()._exc_info_to_string(err, test))  # type: ignore[misc]

    # Telling the supervisor.

    def _add(self, method: str, test: Any, *what: Any) -> None:
        if self.replaying or self._tell(method, test, *what):
            getattr(super(), method)(test, *what)

    def _title(self, test: Any) -> str:
        return text_of(self.getDescription(test))

    def _tell(self, method: str, test: Any, what: Any = None) -> bool:
        """Returns whether unittest is to count it, which it must not for a failure that is retried or quarantined."""
        tracker, running = self._tracker, self._open
        if self._link.forked:
            return True
        error = what[1] if isinstance(what, tuple) else None
        if tracker.ends_run and error:  # a test that was cut short has not failed
            self.stop()
            return False
        facts = self._describe(method, test, what)
        if running is None:
            self._link.send(messages.FixtureError(f"{test}: {facts['message']}", facts.get("detail", "")))
            return True
        is_own, is_subtest = test is running.test, getattr(test, "test_case", None) is running.test
        if is_subtest and error:  # its message and parameters, as in "[message] (size=1)"
            which = text_of(test._subDescription())
            facts |= {"message": f"{which} {facts['message']}", "detail": f"{which}\n{facts['detail']}"}
        outcome, phase = _OUTCOMES.get(method, "failed"), tracker.phase or "call"
        if error:
            tracker.note_error(error)
            phase = "call" if is_subtest else running.raised_in.get(id(error), phase)
        elif method == "addUnexpectedSuccess":
            phase = "call"
        excuse = tracker.excuse(running.number, failed=True) if outcome == "failed" else None
        text = facts.get("detail", facts["message"])
        shown = plain(Shown(method, self._title(test), text, excuse, is_own or is_subtest))
        seconds = running.seconds if is_own and not running.is_decided else 0.0
        report = messages.Report(running.number, phase, outcome, seconds, shown, **plain(facts))
        report = report._replace(subtest=is_subtest, retry=excuse == "retry")
        running.is_decided = running.is_decided or is_own
        if is_subtest:
            running.subtest_outcomes.add(outcome)
        elif not is_own and running.started is None and not running.has_failed_fixture:
            running.has_failed_fixture, self._fixture_report = True, report
        tracker.send_report(report)
        if excuse:
            self.testsRun -= is_own and excuse == "retry"  # the next attempt will be counted
            self.show_excused(excuse, test, text)
        return not excuse

    def _describe(self, method: str, test: Any, what: Any) -> dict[str, Any]:
        if not isinstance(what, tuple):
            return {"message": shorten(text_of(what), LONGEST_MESSAGE) if method == "addSkip" else "unexpected success"}
        message = f"{type(what[1]).__name__}: {text_of(what[1])}".removesuffix(": ")
        facts: dict[str, Any] = {"message": shorten(message, LONGEST_MESSAGE), "detail": message}
        with contextlib.suppress(Exception):
            for frame, line in traceback.walk_tb(what[2]):
                path = frame.f_code.co_filename
                if path.startswith(self._root) and "site-packages" not in path and "__unittest" not in frame.f_globals:
                    facts |= {"file": path.removeprefix(self._root).replace(os.sep, "/"), "line": line}
            facts["detail"] = shorten(self._exc_info_to_string(what, test), LONGEST_DETAIL)
        return facts

    def show_excused(self, excuse: str, test: Any, text: str) -> None:
        word = "RERUN" if excuse == "retry" else "QUARANTINED"
        if excuse != "retry":
            self._quarantined.append((test, text))
        if self.showAll or self.dots:
            self.stream.write(f"{word}\n" if self.showAll else word[0])
            self.stream.flush()
