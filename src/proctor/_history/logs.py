"""Reads the pytest sessions in a log."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import IO

from proctor._history import log_lines as grammar
from proctor._history.deaths import Timeline, moment, signal_in
from proctor._history.identity import key_of, plain_id
from proctor._history.log_lines import Line, Verdict
from proctor._history.results import FAILED, PASSED, RETRIED, SKIPPED, Facts, Foreign, Result, Sink, is_plausible, mode
from proctor._model.bursts import Death

_START, _LIST = "test session starts", "short test summary info"
_FAILURE_SECTIONS = ("FAILURES", "ERRORS", "rerun test summary info", "RERUNS")
_OTHER_SECTIONS = ("PASSES", "XFAILURES", "XPASSES", "warnings summary")
_PYTHON = re.compile(r"platform \S+ -- Python (\d+\.\d+)")
_WORKERS = re.compile(r"created: \d+/(\d+) worker|(\d+) workers? \[|gw[1-9]\d* [I\[]|\[gw[1-9]")
_ENOUGH_TEXT = 2000


@dataclass
class _Test:
    flags: int = 0  # of every line about it
    message: str = ""
    start: float | None = None
    end: float | None = None  # of its first bad attempt, if it had one

    @property
    def outcome(self) -> int:
        """A test that passed and then failed in its teardown has both lines; so has one that a subtest failed."""
        if self.flags & FAILED or self.flags == RETRIED:
            return FAILED
        return self.flags & (PASSED | RETRIED) if self.flags & PASSED else SKIPPED


class _Session:
    """One run of pytest: verdicts as they come, then sections of tracebacks, then the short summary."""

    def __init__(self, headed: bool) -> None:
        self.headed = headed  # -q prints no heading
        self.tests: dict[str, _Test] = defaultdict(_Test)
        self.conditions = {"mode": mode(False)} if headed else {}
        self.is_rerun = False
        self.stretches: list[tuple[str, float, float, bool]] = []  # from lines of dots
        self._section = ""
        self._nested = 0  # sessions within captured output, as pytester's are
        self._running = ""
        self._module = ""
        self._previous: float | None = None
        self._marked: list[float | None] = []  # when each F among the dots was printed
        self._listed: list[tuple[Verdict, bool]] = []
        self._errors: dict[str, deque[list[str]]] = defaultdict(deque)  # by headline: each traceback's E lines
        self._traceback: list[str] | None = None
        self._in_error = False

    @property
    def in_output(self) -> bool:
        return self._section not in ("", _LIST)

    def take(self, text: str, time: float | None) -> bool:
        """Returns whether the line ends the session."""
        title = grammar.banner(text) if text.startswith("=") else None
        if title == _START:
            self._nested += 1
        elif grammar.is_totals(title or text) and (title or not self.headed):
            self._nested -= 1
            return self._nested < 0
        elif self._nested:
            pass
        elif title == _LIST or title in _FAILURE_SECTIONS or title in _OTHER_SECTIONS:
            self._section, self._traceback = title, None
            if title == _LIST:
                self._listed.clear()  # an earlier list was some test's output
        elif self._section == _LIST:
            self._take_listed(text)
        elif self._section in _FAILURE_SECTIONS:
            self._take_traceback(text)
        elif not self._section:
            self._take_live(text, time)
            self._previous = time or self._previous
        return False

    def _take_live(self, text: str, time: float | None) -> None:
        if workers := _WORKERS.match(text):
            self.conditions["mode"] = mode((workers[1] or workers[2]) != "1")
        if verdict := grammar.live_verdict(text):
            self._note(verdict, time)
        elif grammar.listed_verdict(text) and not self._running:
            self._take_listed(text)
        elif self._running and (verdict := grammar.late_verdict(self._running, text)):
            self._note(verdict, time)
        elif test := grammar.started_test(text):
            self._running = test
            if test not in self.tests:
                self.tests[test].start = time
            if verdict := grammar.late_verdict(test, text[len(test) :]):
                self._note(verdict, time)
        elif found := grammar.dots(text):
            self._take_dots(*found, time)
        elif python := _PYTHON.match(text):
            self.conditions["python"] = python[1]
        elif text.startswith("run-last-failure: rerun previous"):
            self.is_rerun = True

    def _note(self, verdict: Verdict, time: float | None) -> None:
        test = self.tests[verdict.test]
        test.start = test.start or self._previous
        if not test.flags & (FAILED | RETRIED):
            test.end = time or test.end
        test.flags |= verdict.outcome
        test.message = test.message or verdict.message
        self._running = ""

    def _take_dots(self, module: str | None, marks: str, time: float | None) -> None:
        """A line of dots is stamped when it is full, so its tests are spread evenly since the line before."""
        self._module = module or self._module
        start = self._previous
        if time is None or start is None:
            self._marked += [None] * marks.count("F")
            return
        self._marked += (start + (time - start) * n / len(marks) for n, mark in enumerate(marks, 1) if mark == "F")
        if self._module and marks.strip("s"):
            self.stretches.append((self._module, start, time, "F" in marks or "E" in marks))

    def _take_listed(self, text: str) -> None:
        if verdict := grammar.listed_verdict(text):
            self._listed.append((verdict, text.startswith("FAILED")))

    def _take_traceback(self, text: str) -> None:
        if title := grammar.headline(text):
            self._traceback = []
            self._errors[title].append(self._traceback)
        elif text.startswith("-") and " Captured " in text:
            self._traceback = None
        elif text.startswith("worker '") and (crashed := text.partition(" crashed while running ")[2]):
            self._errors[grammar.headline_of(crashed[1:-1])].append([text])
        elif self._traceback is not None and text.startswith("E "):
            if not self._in_error:
                self._traceback.clear()  # of chained exceptions, the last one failed the test
            if len(self._traceback) < 20:
                self._traceback.append(text[1:].lstrip())
        self._in_error = text == "E" or text.startswith("E ")

    def close(self) -> None:
        """Join the three accounts of each test."""
        failed = [verdict.test for verdict, is_failure in self._listed if is_failure]
        times = dict(zip(failed, self._marked, strict=True)) if len(failed) == len(self._marked) else {}
        for verdict, _ in self._listed:
            test = self.tests[verdict.test]
            if verdict.outcome == RETRIED and not test.flags:
                test.flags = PASSED  # had it failed in the end, the list would say that too
            test.flags |= verdict.outcome
            test.message = test.message or verdict.message
            test.end = test.end or times.get(verdict.test)
        for name, test in self.tests.items():
            if test.flags & (FAILED | RETRIED) and (tracebacks := self._errors.get(grammar.headline_of(name))):
                error = "\n".join(tracebacks.popleft())[:_ENOUGH_TEXT]
                # The list cuts a message to the terminal's width. Namesakes share a headline, so it has the last word.
                if test.message.removesuffix("...") in error:
                    test.message = error


class _Log:
    def __init__(self, sink: Sink) -> None:
        self.facts = Facts("log")
        self.sessions = 0
        self.timeline = Timeline()
        self._sink = sink
        self._part = 0
        self._session = _Session(headed=False)
        self._conditions: dict[str, set[str]] = defaultdict(set)
        self._stamp = ""
        self._time: float | None = None

    def take(self, line: Line) -> None:
        text, session = line.text, self._session
        title = grammar.banner(text) if text.startswith("=") else None
        if title == _START and not session.in_output:
            self.close(totals=None)
            self._session = _Session(headed=True)
        elif not line.whole and text.count(" ") < 2 and text.startswith(("FAILED", "ERROR", "PASSED")):
            pass  # the id itself may be cut
        elif session.take(text, self._time_of(line.stamp)):
            self.close(totals=title or text)
        elif text.startswith("##[error]") and session.in_output and session.headed and "exit code" in text:
            self.close(totals=None)  # the step is over, whatever sessions seemed to be open

    def _time_of(self, stamp: str) -> float | None:
        if stamp and stamp != self._stamp:
            self._stamp, dated = stamp, moment(stamp)
            self.facts.time = self.facts.time or (dated if dated and is_plausible(dated) else None)
            self._time = dated or moment(f"1970-01-02T{stamp.rstrip('Z')}Z")
        return self._time if stamp else None

    def close(self, totals: str | None) -> None:
        session, self._session = self._session, _Session(headed=False)
        session.close()
        tests = {name: test for name, test in session.tests.items() if test.flags}
        if not (tests or totals or session.headed):
            return
        self.sessions += 1
        self._part += not session.is_rerun
        results: list[Result] = [(key_of(name), t.outcome, t.message, self._part) for name, t in tests.items()]
        self._sink(results, {key_of(name): plain_id(name) for name in tests})
        for name, test in tests.items():
            self._place(name, test)
        for stretch in session.stretches:
            self.timeline.ran(*stretch)
        for condition, value in session.conditions.items():
            self._conditions[condition].add(value)
        self.facts.conditions = {name: next(iter(seen)) for name, seen in self._conditions.items() if len(seen) == 1}
        self.facts.cut_short |= session.headed and totals is None
        named_passes = any(test.outcome == PASSED for test in tests.values())
        self.facts.unnamed_passes |= not named_passes and bool(re.search(r"\d passed", totals or ""))

    def _place(self, name: str, test: _Test) -> None:
        if test.end is None or test.outcome == SKIPPED:
            return
        module = name.partition("::")[0]
        self.timeline.ran(module, test.start or test.end, test.end, test.outcome != PASSED)
        if test.outcome != PASSED and (signal := signal_in(test.message)):
            self.timeline.died(Death(test.end, module, name, signal, test.message))


def read_log(file: IO[str], sink: Sink) -> Facts:
    log = _Log(sink)
    for line in grammar.lines(file):
        log.take(line)
    log.close(totals=None)
    if not log.sessions:
        raise Foreign("not a proctor summary, a JUnit file or a pytest log")
    log.facts.bursts = log.timeline.bursts()
    return log.facts
