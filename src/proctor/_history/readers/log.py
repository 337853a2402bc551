"""Reads the pytest sessions in a log."""

from collections.abc import Iterator
from typing import IO

from proctor._history import results
from proctor._history.ids import key_of, plain_id
from proctor._history.readers import log_lines
from proctor._history.readers.bursts import Timeline, parse_time
from proctor._history.readers.log_session import START, Session
from proctor._history.results import NoResults, RunInfo

INCOMPLETE = "it does not name every result, so it gives no rates; run pytest with -v or -rA"
_CUT_SHORT = "a session in it has no end; the verdicts before that count"
_UNDECODABLE = "tests whose names are not UTF-8 are left out; save it as UTF-8, or run pytest with PYTHONUTF8=1"


def read_log(file: IO[str], sink: results.Sink) -> RunInfo:
    info, timeline, part = RunInfo("log"), Timeline(), 0
    conditions: list[dict[str, str]] = []
    for session, totals in _sessions(file, info):
        session.close(totals)
        named = {name: test for name, test in session.tests.items() if test.flags}
        if not (named or totals or session.has_header):
            continue
        tests = {name: test for name, test in named.items() if "\ufffd" not in name}
        part += not session.is_rerun
        batch = [(key_of(name), test.outcome, test.message, part) for name, test in tests.items()]
        sink(batch, {key_of(name): plain_id(name) for name in tests}, results.setup_of(session.conditions))
        conditions.append(session.conditions)
        info.incomplete |= session.incomplete and bool(tests)
        for warning, applies in (
            (INCOMPLETE, session.incomplete),
            (_CUT_SHORT, session.has_header and not totals),
            (_UNDECODABLE, len(tests) < len(named)),
        ):
            if applies and warning not in info.warnings:
                info.warnings.append(warning)

        timeline.estimated |= session.has_dots
        for stretch in session.stretches:
            timeline.ran(stretch)
        for name, test in tests.items():
            if test.end is not None:
                module = name.partition("::")[0]
                timeline.add_test(test.start or test.end, test.end, module, name, test.outcome, test.message)
    if not conditions:
        raise NoResults("not a proctor summary, a JUnit file or a pytest log")
    info.conditions, info.bursts = results.common_conditions(conditions), timeline.bursts()
    return info


def _sessions(file: IO[str], info: RunInfo) -> Iterator[tuple[Session, str]]:
    """Each session, with its line of totals if it has one. Sets the run's time from the first stamp with a date."""
    session, stamp, time = Session(has_header=False), "", None
    for line in log_lines.lines(file):
        if line.stamp and line.stamp != stamp:
            stamp, dated = line.stamp, parse_time(line.stamp)
            info.time = info.time or (dated if dated and results.is_plausible(dated) else None)
            time = dated or parse_time(f"1970-01-02T{stamp.rstrip('Z')}Z")
        text, title = line.text, log_lines.banner(line.text)
        if title == START and not session.in_output:
            yield session, ""
            session = Session(has_header=True)
        elif not line.whole and session.has_header and log_lines.ends_in_an_id(text):
            pass  # the file was cut, perhaps within the id
        elif session.take(text, title, time if line.stamp else None):
            yield session, title or text
            session = Session(has_header=False)
        elif text.startswith("##[error]") and session.in_output and session.has_header and "exit code" in text:
            yield session, ""  # the job's step is over, whatever sessions seemed to be open
            session = Session(has_header=False)
    yield session, ""
