"""unittest's text result, telling the supervisor of each test and phase."""

from __future__ import annotations

import contextlib
import traceback
import unittest
from collections.abc import Callable
from typing import Any

from ..plain import plain, shorten, text_of
from ..real import Real
from ..watch import LONGEST_DETAIL, LONGEST_MESSAGE, Watch
from .loading import Tests, describe

__unittest = True  # unittest leaves the frames of such modules out of its tracebacks

_PHASES = {"_callSetUp": "setup", "_callTestMethod": "call", "_callTearDown": "teardown"}
_OUTCOMES = {"addSkip": "skipped", "addExpectedFailure": "xfailed", "addSuccess": "passed"}


class Text(str):
    """A failure that another process has already put into words."""


class Result(unittest.TextTestResult):
    """A test stays open until the next begins, so that a class's or a module's teardown counts for the last one."""

    watch: Watch
    tests: Tests
    replaying = False
    phase = "setup"
    setup_outcome: tuple[str, dict[str, Any]] | None = None  # of the class or module that failed or skipped last
    _test: Any = None
    _index = -1

    def begin(self, test: Any) -> None:
        self.end()
        if (index := self.tests.take(test)) is None:
            index = len(self.tests.described)
            self.tests.described.append(describe(test, type(test).__module__, -1))
            self.watch.link.send("added", self.tests.described[index])
        self._test, self._index = test, index
        self._started: float | None = None
        self._subtests: set[str] = set()
        self._decided = self._holds_setup = False
        self._raised: dict[int, str] = {}
        self.watch.begin(index, self.tests.described[index][0])
        self.enter("setup")

    def enter(self, phase: str) -> None:
        self.phase = phase
        if self._test is not None:
            self.watch.link.send("phase", self._index, phase)

    def end(self, whole: bool = True) -> None:
        if self._test is not None:
            self._test = None
            if whole:
                self.watch.link.queue("passed", self._index, "teardown", (0.0,), None)
            self.watch.finish(self._index, whole)

    def inherit_setup_outcome(self) -> None:
        """unittest says once that a class's or a module's setup failed or skipped; it did so for each of its tests."""
        if self.setup_outcome and not self._holds_setup:
            outcome, facts = self.setup_outcome
            retry = self.watch.will_retry(self._index, outcome == "failed")
            self.watch.link.send("report", self._index, "setup", outcome, facts | {"retry": retry}, {})
        self.enter("teardown")

    # What unittest calls.

    def startTest(self, test: Any) -> None:
        if not self.replaying:
            if test is not self._test or self._started is not None:
                self.begin(test)
            self._started = Real.monotonic()
            with contextlib.suppress(AttributeError, TypeError):
                vars(test).update({name: self._clocked(getattr(test, name), phase) for name, phase in _PHASES.items()})
        super().startTest(test)

    def _clocked(self, part: Callable[..., None], phase: str) -> Callable[..., None]:
        def run(*arguments: Any) -> None:
            if phase != self.phase:
                self.enter(phase)
            pid = Real.getpid()
            try:
                part(*arguments)
            except BaseException as error:
                self.watch.leave_if_forked(pid, error)
                self._raised[id(error)] = phase  # Python 3.10 reports errors only when the test is over
                raise
            self.watch.leave_if_forked(pid, None)

        return run

    def stopTest(self, test: Any) -> None:
        super().stopTest(test)
        if not self.replaying and test is self._test:
            for name in _PHASES:
                getattr(test, "__dict__", {}).pop(name, None)
            if not self._decided and self._subtests:  # unittest has no word for a test with a subtest that skipped
                outcome = "passed" if "passed" in self._subtests else "skipped"
                facts = {"output": {}, "subtest": False, "retry": False, "message": "all its subtests skipped"}
                self.watch.link.send("report", self._index, "call", outcome, facts, {"duration": self._seconds()})
            if self.phase != "teardown":
                self.enter("teardown")

    def addSuccess(self, test: Any) -> None:
        super().addSuccess(test)
        if not self.replaying and test is self._test:
            self._decided = True
            self.watch.link.queue("passed", self._index, "call", (self._seconds(),), (("", None), self._title(test)))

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
            self._subtests.add("passed")
        elif not self._tell("addFailure" if issubclass(err[0], test.failureException) else "addError", subtest, err):
            return
        super().addSubTest(test, subtest, err)

    def _exc_info_to_string(self, err: Any, test: Any) -> str:
        return err if isinstance(err, Text) else text_of(super()._exc_info_to_string(err, test))  # type: ignore[misc]

    # Telling.

    def _add(self, method: str, test: Any, *what: Any) -> None:
        if self.replaying or self._tell(method, test, *what):
            getattr(super(), method)(test, *what)

    def _seconds(self) -> float:
        return 0.0 if self._started is None else Real.monotonic() - self._started

    def _title(self, test: Any) -> str:
        return text_of(self.getDescription(test))

    def _tell(self, method: str, test: Any, what: Any = None) -> bool:
        """Returns whether unittest is to hear of it too: a failure that will be retried must not count there."""
        if self.watch.link.forked:
            return True
        outcome, phase = _OUTCOMES.get(method, "failed"), self.phase
        is_subtest = getattr(test, "test_case", None) is self._test is not None
        facts: dict[str, Any] = {"output": {}, "subtest": is_subtest, "message": "unexpected success"}
        if isinstance(what, tuple):
            facts |= self._describe(what, test)
            phase = "call" if is_subtest else getattr(self, "_raised", {}).get(id(what[1]), phase)
            self.watch.note_error(what[1])
        elif method == "addSkip":
            facts["message"] = shorten(text_of(what), LONGEST_MESSAGE)
        else:
            phase = "call"
        if self._test is None:
            self.watch.link.send("error", f"{test}: {facts['message']}", facts.get("detail", ""))
            return True
        facts["retry"] = self.watch.will_retry(self._index, outcome == "failed") and outcome == "failed"
        is_own = test is self._test
        if is_subtest:
            self._subtests.add(outcome)
        elif not is_own and self._started is None and not self._holds_setup:
            self._holds_setup, self.setup_outcome = True, (outcome, facts)
        shown = {"method": method, "title": self._title(test), "text": facts.get("detail", facts["message"])}
        shown |= {"retry": facts["retry"], "ran": is_own or is_subtest}
        data = {**shown, "duration": self._seconds() if is_own and not self._decided else 0.0}
        self._decided = self._decided or is_own
        self.watch.link.send("report", self._index, phase, outcome, plain(facts), data)
        if facts["retry"]:
            self.testsRun -= is_own  # the next attempt will be counted
            self.show_rerun()
        return not facts["retry"]

    def _describe(self, err: Any, test: Any) -> dict[str, Any]:
        message = f"{type(err[1]).__name__}: {text_of(err[1])}".removesuffix(": ")
        facts: dict[str, Any] = {"message": shorten(message, LONGEST_MESSAGE), "detail": message}
        with contextlib.suppress(Exception):
            root = f"{self.watch.orders['root']}/"
            for frame, line in traceback.walk_tb(err[2]):
                path = frame.f_code.co_filename
                if path.startswith(root) and "/site-packages/" not in path and "__unittest" not in frame.f_globals:
                    facts |= {"file": path.removeprefix(root), "line": line}
            facts["detail"] = shorten(self._exc_info_to_string(err, test), LONGEST_DETAIL)
        return facts

    def show_rerun(self) -> None:
        if self.showAll or self.dots:
            self.stream.write("RERUN\n" if self.showAll else "R")
            self.stream.flush()
