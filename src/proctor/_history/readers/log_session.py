"""Follows one run of pytest through a log: verdicts as they come, then tracebacks, then the short summary."""

import itertools
import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from proctor._history.readers import log_lines
from proctor._history.readers.log_lines import Verdict
from proctor._history.results import FAILED, PASSED, RETRIED, SKIPPED
from proctor._model.bursts import Stretch

START = "test session starts"

_SUMMARY, _RERUNS = "short test summary info", "rerun test summary info"
_FAILURE_SECTIONS = ("FAILURES", "ERRORS", "RERUNS", _RERUNS)
_RETRY_REPORTS = ("the following tests were retried", "===Flaky Test Report===")  # of pytest-retry, and of flaky
_RETRIED = re.compile(r"(.+) failed (?:on attempt \d+! Retrying!|\(\d+ runs remaining out of \d+\)\.)")
_RERUN_SESSION = re.compile(r"run-last-failure: rerun previous|stepcurrent: skipping")  # --lf, and PyTorch's retries
_OTHER_SECTIONS = ("PASSES", "XFAILURES", "XPASSES", "warnings summary")
_PYTHON = re.compile(r"platform \S+ -- Python (\d+\.\d+)")
_WORKERS = re.compile(r"created: \d+/(\d+) worker|(\d+) workers? \[|gw[1-9]\d* [I\[]|\[gw[1-9]")
_FATAL = re.compile(r"Fatal Python error: .*|\+{3,} Timeout \+{3,}")  # faulthandler's, and pytest-timeout's
_ONE_LINE_TRACEBACK = re.compile(r"\S+:\d+: (.+)")
_ENOUGH_TEXT = 2000
_ENOUGH_LINES = 20


@dataclass
class LoggedTest:
    flags: int = 0  # of every line about it
    message: str = ""
    start: float | None = None
    end: float | None = None  # of its first bad attempt, if it had one

    @property
    def outcome(self) -> int:
        """A test that passed and then failed in its teardown has both lines; so has one that a subtest failed."""
        if self.flags & FAILED or self.flags & (PASSED | RETRIED) == RETRIED:
            return FAILED
        return self.flags & ~SKIPPED or SKIPPED


class _Tracebacks:
    """The errors in the sections of failures."""

    def __init__(self) -> None:
        self.one_liners: list[str] = []  # what --tb=line prints, in the order of the short summary
        self._errors: dict[str, deque[list[str]]] = defaultdict(deque)  # by headline: each traceback's E lines
        self._open: list[str] | None = None
        self._in_error = False

    def take(self, text: str) -> None:
        if title := log_lines.headline(text):
            self._open = []
            self._errors[title].append(self._open)
        elif text.startswith("-") and " Captured " in text:
            self._open = None
        elif text.startswith("worker '") and (crashed := text.partition(" crashed while running ")[2]):
            self._errors[log_lines.headline_of(crashed[1:-1])].append([text])
        elif self._open is not None and text.startswith("E "):
            if not self._in_error:
                self._open.clear()  # of chained exceptions, the last one failed the test
            if len(self._open) < _ENOUGH_LINES:
                self._open.append(text[1:].lstrip())
        elif not self._errors and (found := _ONE_LINE_TRACEBACK.match(text)):
            self.one_liners.append(found[1])
        self._in_error = text == "E" or text.startswith("E ")

    def error_of(self, test: str, beginning: str) -> str:
        """Tests of one name share a headline. The start of the message, from the short summary, tells them apart."""
        errors = self._errors.get(log_lines.headline_of(test), deque())
        for lines in errors:
            if lines and beginning in (error := "\n".join(lines)[:_ENOUGH_TEXT]):
                errors.remove(lines)
                return error
        return ""


class Session:
    def __init__(self, has_header: bool) -> None:
        self.has_header = has_header  # -q prints none
        self.tests: dict[str, LoggedTest] = defaultdict(LoggedTest)
        self.conditions = {"mode": "serial"} if has_header else {}
        self.is_rerun = False  # it retries the failures of the session before it
        self.stretches: list[Stretch] = []  # from lines of dots
        self.has_dots = False
        self.incomplete = False  # known once it is closed
        self._live: Counter[int] = Counter()  # the verdicts that -v printed, by outcome
        self._retried_names: set[str] = set()  # from a plugin's report, which gives no path and no class
        self._section = ""
        self._nested = 0  # sessions within captured output, as pytester's are
        self._running = ""  # the test whose id was printed, and whose verdict is still to come
        self._last_verdict: tuple[Verdict, float | None] | None = None  # in the running test's output
        self._module = ""
        self._previous: float | None = None  # the time of the line before
        self._failure_times: list[float | None] = []  # when each F among the dots was printed
        self._failed: list[Verdict] = []  # the short summary's FAILED lines
        self._listed: list[Verdict] = []  # its other lines
        self._rerun: list[Verdict] = []
        self._tracebacks = _Tracebacks()

    @property
    def in_output(self) -> bool:
        return self._section not in ("", _SUMMARY)

    def take(self, text: str, title: str | None, time: float | None) -> bool:
        """Returns whether the line ends the session. `title` is set where the line is a banner."""
        if title == START:
            self._nested += 1
        elif log_lines.is_totals(title or text) and (title or not self.has_header):
            self._nested -= 1
            return self._nested < 0
        elif self._nested:
            pass
        elif (title or text) in _RETRY_REPORTS or title in (_SUMMARY, *_FAILURE_SECTIONS, *_OTHER_SECTIONS):
            self._section = title or text
            if title == _SUMMARY:
                self._failed, self._listed = [], []  # an earlier list was some test's output
        elif self._section == _SUMMARY or (self._section == _RERUNS and text.startswith("RERUN ")):
            self._take_listed(text)
        elif self._section in _FAILURE_SECTIONS:
            self._tracebacks.take(text)
        elif self._section in _RETRY_REPORTS:
            self._retried_names.update(found.groups() if (found := _RETRIED.fullmatch(text)) else ())
        elif not self._section:
            self._take_live(text, time)
            self._previous = time or self._previous
        return False

    def _take_live(self, text: str, time: float | None) -> None:
        if workers := _WORKERS.match(text):
            self.conditions["mode"] = "serial" if (workers[1] or workers[2]) == "1" else "parallel"
        if verdict := log_lines.live_verdict(text):
            self._end_running_test()
            self._note(verdict, time)
            self._live[verdict.outcome] += 1
        elif not self._running and log_lines.listed_verdict(text):
            self._take_listed(text)
        elif test := log_lines.started_test(text):
            self._end_running_test()
            self._running = test
            if test not in self.tests:
                self.tests[test].start = time
            self._take_output(text[len(test) :].lstrip(), time)
        elif self._running:
            self._take_output(text, time)
        elif found := log_lines.dots(text):
            self._take_dots(*found, time)
        elif python := _PYTHON.match(text):
            self.conditions["python"] = python[1]
        elif _RERUN_SESSION.match(text):
            self.is_rerun = True

    def _take_output(self, text: str, time: float | None) -> None:
        """The test's own output may look like a verdict, so the last one before the next test counts."""
        if self.conditions.get("mode") == "parallel":
            return  # xdist gives each verdict a line of its own, and this output is any worker's
        verdict = log_lines.late_verdict(self._running, text)
        if not (verdict or self._last_verdict):
            verdict = log_lines.verdict_before_output(self._running, text)
            if found := _FATAL.search(text):
                verdict = Verdict(self._running, FAILED, found[0].strip("+ "))
        if verdict:
            self._last_verdict = verdict, time

    def _end_running_test(self) -> None:
        if self._last_verdict:
            self._note(*self._last_verdict)
            self._live[self._last_verdict[0].outcome] += 1
        self._running, self._last_verdict = "", None

    def _note(self, verdict: Verdict, time: float | None) -> None:
        test = self.tests[verdict.test]
        test.start = test.start or self._previous
        if not test.flags & (FAILED | RETRIED):
            test.end = time or test.end
        test.flags |= verdict.outcome
        test.message = test.message or verdict.message

    def _take_dots(self, module: str | None, marks: str, time: float | None) -> None:
        """A line of dots is stamped when it is full, so its tests are spread evenly since the line before."""
        self._module, self.has_dots = module or self._module, True
        start = self._previous
        if time is None or start is None:
            self._failure_times += [None] * marks.count("F")
            return
        step = (time - start) / len(marks)
        self._failure_times += (start + step * n for n, mark in enumerate(marks, 1) if mark == "F")
        if self._module and marks.strip("s"):
            self.stretches.append(Stretch(start, time, self._module, "F" in marks or "E" in marks))

    def _take_listed(self, text: str) -> None:
        if verdict := log_lines.listed_verdict(text, self.tests):
            of_its_kind = self._failed if text.startswith("FAILED") else self._listed
            (self._rerun if verdict.outcome == RETRIED else of_its_kind).append(verdict)

    def close(self, totals: str) -> None:
        """Join what the live lines, the tracebacks and the short summary say about each test."""
        self._end_running_test()
        expected = log_lines.totals_by_outcome(totals)
        green = bool(totals) and not expected[FAILED]
        for verdict in (*self._failed, *self._listed):
            if not (green and verdict.outcome == FAILED):  # or else the line was some test's output
                self._note(verdict, None)
        for verdict in self._rerun:
            if not self.tests[verdict.test].flags and (green or self._failed):
                self.tests[verdict.test].flags = PASSED  # had it failed in the end, the list would say so
            self._note(verdict, None)
        self.incomplete = not self._mark_retried() or self._names_too_few(expected)
        failed = [self.tests[verdict.test] for verdict in self._failed]
        if len(failed) == len(self._failure_times):
            for test, time in zip(failed, self._failure_times, strict=True):
                test.end = test.end or time
        self._complete_messages(failed)

    def _mark_retried(self) -> bool:
        """Find the passed tests that a plugin's report names. Returns false if a name could be any of several."""
        namesakes = defaultdict(list)
        for test_id, test in self.tests.items():
            address, bracket, parameters = test_id.partition("[")
            if (name := address.rpartition("::")[2] + bracket + parameters) in self._retried_names:
                namesakes[name].append(test)
        unmarked = [tests for tests in namesakes.values() if not any(test.flags & RETRIED for test in tests)]
        for test, *others in unmarked:
            if not others and test.flags & PASSED:
                test.flags |= RETRIED
        return all(len(tests) == 1 for tests in unmarked)

    def _names_too_few(self, expected: Counter[int]) -> bool:
        named = self._live | Counter(verdict.outcome for verdict in (*self._failed, *self._listed))
        # Without -v or -rA a failure is named and a pass is not, even if this session happened to have no pass.
        quiet = bool(named[FAILED]) and not (self._live or named[PASSED])
        # A test that was retried twice may be named once, so retries are missing only if none is named.
        retries_missing = expected[RETRIED] and not (self._retried_names or self._rerun or self._live[RETRIED])
        return quiet or bool(retries_missing) or any(named[each] < n for each, n in expected.items() if each & ~RETRIED)

    def _complete_messages(self, failed: list[LoggedTest]) -> None:
        """The short summary cuts a message to the terminal's width, and the tracebacks have it whole."""
        one_liners, paired = deque(self._tracebacks.one_liners), len(failed) == len(self._tracebacks.one_liners)
        for test in failed:
            beginning = test.message.removesuffix("...")
            fitting = (n for n, error in enumerate(itertools.islice(one_liners, 10)) if error.startswith(beginning))
            if (beginning or paired) and (skipped := next(fitting, None)) is not None:
                test.message = [one_liners.popleft() for _ in range(skipped + 1)][-1]
        for name, test in self.tests.items():
            if test.flags & (FAILED | RETRIED):
                test.message = self._tracebacks.error_of(name, test.message.removesuffix("...")) or test.message
