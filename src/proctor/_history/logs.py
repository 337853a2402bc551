"""Reads the pytest sessions in a log."""

import re
from collections import defaultdict
from typing import IO

from proctor._history import log_lines as grammar
from proctor._history.deaths import Timeline, moment, signal_in
from proctor._history.identity import key_of, plain_id
from proctor._history.log_lines import Line
from proctor._history.log_session import START, LoggedTest, Session
from proctor._history.results import PASSED, SKIPPED, Facts, Foreign, Result, Sink, is_plausible
from proctor._model.bursts import Death, Stretch


class _Log:
    def __init__(self, sink: Sink) -> None:
        self.facts = Facts("log")
        self.sessions = 0
        self.timeline = Timeline()
        self._sink = sink
        self._part = 0
        self._session = Session(headed=False)
        self._conditions: dict[str, set[str]] = defaultdict(set)
        self._stamp = ""
        self._time: float | None = None

    def take(self, line: Line) -> None:
        text, session = line.text, self._session
        title = grammar.banner(text)
        if title == START and not session.in_output:
            self.close(totals=None)
            self._session = Session(headed=True)
        elif not line.whole and session.headed and grammar.ends_in_an_id(text):
            pass  # the file was cut, perhaps within the id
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
        session, self._session = self._session, Session(headed=False)
        session.close(totals)
        tests = {name: test for name, test in session.tests.items() if test.flags}
        if not (tests or totals or session.headed):
            return
        self.sessions += 1
        self._part += not session.is_rerun
        results: list[Result] = [(key_of(name), t.outcome, t.message, self._part) for name, t in tests.items()]
        self._sink(results, {key_of(name): plain_id(name) for name in tests})
        for name, test in tests.items():
            self._place(name, test)
        self.timeline.estimated |= session.has_dots
        for stretch in session.stretches:
            self.timeline.ran(stretch)
        for condition, value in session.conditions.items():
            self._conditions[condition].add(value)
        self.facts.conditions = {name: next(iter(seen)) for name, seen in self._conditions.items() if len(seen) == 1}
        self.facts.cut_short |= session.headed and totals is None
        named_passes = any(test.outcome == PASSED for test in tests.values())
        self.facts.unnamed_passes |= not named_passes and bool(re.search(r"\d passed", totals or ""))

    def _place(self, name: str, test: LoggedTest) -> None:
        if test.end is None or test.outcome == SKIPPED:
            return
        module = name.partition("::")[0]
        self.timeline.ran(Stretch(test.start or test.end, test.end, module, test.outcome != PASSED))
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
