"""The history, and what became of added files, as lines for a terminal."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from proctor._model.history_view import History, TestHistory
from proctor._model.statistics import show_interval, show_rate
from proctor._model.text import listed, plural
from proctor._report.terminal.console import Line, Style
from proctor._report.terminal.layout import aligned
from proctor._report.text import one_line

if TYPE_CHECKING:
    from proctor._history.add import FileResult
    from proctor._history.github.store import SweepResult

_MOST_IN_FULL = 3
_MOST_LISTED = 25
_MOST_SENTENCES = 3
_MOST_VALUES = 12
_STRIP_WIDTH = 100
_MARKS = {"passed": ".", "failed": "F", "retried": "R", "skipped": "s"}


def add_lines(files: Sequence["FileResult"]) -> Iterator[Line]:
    """All but the refusals, which are errors."""
    for file in files:
        name = one_line(file.name)
        if file.state == "empty":
            yield "yellow", f"{name}: it names no test, and adds nothing"
        if file.info:
            yield from (("yellow", f"{name}: {warning}") for warning in file.info.warnings)
            for burst, _ in file.info.bursts:
                yield from _burst_lines(name, burst.detail, burst.report)
    if ignored := [one_line(file.name) for file in files if file.state == "ignored"]:
        yield "dim", f"passed over, as they hold no results: {listed(ignored, 5)}"
    states = Counter(file.state for file in files)
    parts = [f"added {plural(states['added'], 'run')} with {plural(sum(file.tests for file in files), 'result')}"]
    if states["known"]:
        parts.append(f"{states['known']:,} already in the history")
    if states["refused"]:
        parts.append(f"{plural(states['refused'], 'file')} refused")
    yield "", "; ".join(parts)


def sweep_lines(repository: str, sweep: "SweepResult") -> Iterator[Line]:
    for source, burst in sweep.bursts:
        yield from _burst_lines(one_line(source), burst.detail, burst.report)
    read = f"added results from {plural(sweep.artifacts, 'artifact')} and {plural(sweep.logs, 'job log')}"
    known = f", {sweep.known:,} already in the history" if sweep.known else ""
    yield "", f"{repository}: {plural(sweep.runs, 'run')}{known}; {read}"
    for count, noun, text in (
        (sweep.expired_logs, "expired log", "passed over {}"),
        (sweep.expired_artifacts, "expired artifact", "passed over {}"),
        (sweep.large_artifacts, "large artifact", "passed over {} whose names suggest no test results"),
        (sweep.unfinished, "unfinished run", "left {} for the next sweep"),
        (sweep.quiet_logs, "log", "{} did not name every result; run pytest with -v or -rA, or upload JUnit XML"),
    ):
        if count:
            yield "yellow", text.format(plural(count, noun))


def _burst_lines(source: str, detail: str, report: str) -> Iterator[Line]:
    yield "red", f"burst in {source}: {detail}"
    yield from (("", f"  {line}") for line in report.splitlines())


def history_lines(view: History) -> Iterator[Line]:
    if not view.runs:
        yield "", "The history is empty: `proctor run`, `proctor history add` and `proctor history github` fill it."
        return
    for burst in view.bursts[:_MOST_IN_FULL]:
        yield from _burst_lines(f"{one_line(burst.source)} ({_when(burst.time)})", burst.detail, burst.report)
        yield "", ""
    in_full = [test for test in view.tests if test.id == view.text and test.strip]
    if len(view.tests) <= _MOST_IN_FULL and (view.text or len(view.tests) == 1):
        in_full = view.tests
    for test in in_full:
        yield from _in_full(test)
        yield "", ""
    if len(in_full) < len(view.tests):
        yield from _ranking(view.tests)
    if flaky := [test for test in view.tests if test.flaky]:
        to_paste = [test for test in in_full if test.flaky] or flaky[:_MOST_IN_FULL]
        yield "dim", "To quarantine a flaky test, add its lines to proctor.toml:"
        for test in to_paste:
            yield from (("", line) for line in ["", *test.override])
        yield "", ""
    yield from (("yellow", remark) for remark in view.remarks)
    holding = f" whose id holds {one_line(view.text)!r}" if view.text else ""
    found = f"{plural(len(view.tests), 'test')}{holding}, {len(flaky):,} flaky" if view.tests else f"no test{holding}"
    yield "bold", f"{found}; the history has {plural(view.runs, 'run')}"


def _ranking(tests: Sequence[TestHistory]) -> Iterator[Line]:
    for title, group in (
        ("Flaky", [test for test in tests if test.flaky]),
        ("Failed, with no sign of a flake", [test for test in tests if test.bad and not test.flaky]),
    ):
        if group:
            yield "bold", f"{title} ({len(group):,})"
            shown = group[:_MOST_LISTED]
            rows = [[*_overall_rate(test), one_line(test.id)] for test in shown]
            heading, *table = aligned([["bad runs", "rate", "95% interval", "test"], *rows], "<<<<", 2)
            yield "dim", heading
            for test, row in zip(shown, table, strict=True):
                yield "", row
                if test.flaky:
                    yield from (("dim", f"      {one_line(each)}") for each in test.remarks[:_MOST_SENTENCES])
            yield from _rest(len(group))
    if idle := [test for test in tests if not test.ran]:
        yield "bold", f"Only ever skipped ({len(idle):,})"
        yield from (("", f"  {one_line(test.id)} ({plural(test.runs, 'run')})") for test in idle[:_MOST_LISTED])
        yield from _rest(len(idle))


def _rest(count: int) -> Iterator[Line]:
    if count > _MOST_LISTED:
        yield "dim", f"  and {count - _MOST_LISTED:,} more; --json has them all"
    yield "", ""


def _in_full(test: TestHistory) -> Iterator[Line]:
    style: Style = "yellow" if test.flaky else "bold"
    yield style, one_line(test.id) + (": flaky" if test.flaky else "")
    passed = test.ran - test.bad
    counts = {"passed": passed, "failed": test.failures, "passed on a retry": test.retried, "skipped": test.skips}
    yield "", f"  {plural(test.runs, 'run')}: {', '.join(f'{n:,} {word}' for word, n in counts.items() if n)}"
    yield from (("", f"  {one_line(remark, 600)}") for remark in test.remarks)

    strip = test.strip[-_STRIP_WIDTH:]
    yield "", ""
    which = f"the latest {len(strip)} runs, " if test.runs > len(strip) else ""
    span = f"{_when(strip[0].time)} to {_when(strip[-1].time)}"
    yield "dim", f"  {which}{span} (. passed, F failed, R passed on a retry, s skipped)"
    yield "", f"  {''.join(_MARKS[mark.outcome] for mark in strip)}"

    if test.ran:
        yield "", ""
        heading, *table = aligned([["", "bad runs", "rate", "95% interval"], *_rate_rows(test)], "<<<<", 2)
        yield "dim", heading
        yield from (("", row) for row in table)
    if test.failure_groups:
        yield "", ""
    for group in test.failure_groups[:_MOST_VALUES]:
        yield "", f"  {group.count:,} x {one_line(group.example)} (last {_when(group.last)})"
    if rest := test.failure_groups[_MOST_VALUES:]:
        yield "dim", f"  and {plural(len(rest), 'other message')}"


def _rate_rows(test: TestHistory) -> Iterator[list[str]]:
    yield ["all", *_overall_rate(test)]
    for label in dict.fromkeys(rate.label for rate in test.rates):
        rates = sorted((rate for rate in test.rates if rate.label == label), key=lambda rate: (-rate.bad, -rate.ran))
        for rate in rates[:_MOST_VALUES]:
            yield [one_line(f"{label}={rate.value}", 60), *_rate(rate.bad, rate.ran, rate.interval)]
        if rest := rates[_MOST_VALUES:]:
            bad, ran = sum(rate.bad for rate in rest), sum(rate.ran for rate in rest)
            yield [one_line(f"{label}: {len(rest):,} more", 60), f"{bad:,}/{ran:,}", "", ""]


def _overall_rate(test: TestHistory) -> list[str]:
    return _rate(test.rated_bad, test.rated, test.interval) if test.rated else [f"{test.bad:,}/?", "unknown", ""]


def _rate(bad: int, ran: int, interval: tuple[float, float]) -> list[str]:
    return [f"{bad:,}/{ran:,}", show_rate(bad / ran), show_interval(interval)] if ran else ["skipped", "", ""]


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
