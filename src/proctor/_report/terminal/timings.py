"""What --timings prints: where the run's time went, then a row for each test in the order in which they ran."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from proctor._model.summary import Attempt, Summary, TestResult
from proctor._model.text import plural, show_duration
from proctor._model.units import show_size
from proctor._report import profile
from proctor._report.terminal.layout import Layout
from proctor._report.terminal.tests import name_of
from proctor._report.text import one_line

_ROWS_SHOWN = 100
_SPAN_COLUMNS = 4
_BAR = 20  # columns
# A span has slowed when it takes this much longer in the last third of its tests than in the first.
_SLOWER_TIMES, _SLOWER_SECONDS = 1.5, 0.05


class _Row(NamedTuple):
    test: TestResult
    attempt: Attempt
    spans: dict[str, float]


def show_timings(layout: Layout, summary: Summary) -> None:
    attempts = ((test, attempt) for test in summary.tests for attempt in test.attempts if attempt.verdict != "skipped")
    if rows := [_Row(test, attempt, _spans(attempt)) for test, attempt in attempts]:
        _show_overview(layout, summary)
        _show_rows(layout, sorted(rows, key=lambda row: row.attempt.start))


def show_memory_growth(layout: Layout, summary: Summary) -> None:
    if growth := profile.memory_growth(summary):
        layout.heading(f"the workers grew by {show_size(growth.total)} from test to test")
        layout.table([["kept", "after"], *([show_size(size), one_line(name)] for name, size in growth.tests)], "><")


def _show_overview(layout: Layout, summary: Summary) -> None:
    layout.heading("where the time went")
    tests = [[_seconds(profile.duration_of(test)), name_of(layout, test)] for test in profile.slowest_tests(summary)]
    fixtures = [[_seconds(seconds), one_line(name)] for name, seconds in profile.slowest_fixtures(summary)]
    for title, rows in (("slowest tests", tests), ("slowest fixtures, with all their setups and teardowns", fixtures)):
        if rows:
            layout.table([["seconds", title], *rows], "><")
            layout.gap()
    for sentence in profile.time_sentences(summary):
        layout.text(sentence)


def _show_rows(layout: Layout, rows: list[_Row]) -> None:
    totals: dict[str, float] = defaultdict(float)
    for row in rows:
        for name, seconds in row.spans.items():
            totals[name] += seconds
    slowing = dict(_slowing(rows, list(totals)))
    names = sorted(totals, key=lambda name: (name not in slowing, -totals[name]))[:_SPAN_COLUMNS]

    slowest = layout.first(sorted(rows, key=lambda row: -row.attempt.duration), _ROWS_SHOWN)
    largest = max(rows, key=lambda row: row.attempt.memory)
    if largest.attempt.memory and not any(row is largest for row in slowest):
        slowest = [*slowest[:-1], largest]  # the highest peak is shown however quick its test was
    shown = sorted(slowest, key=lambda row: row.attempt.start)
    drawn = [row.spans.get(names[0], 0.0) if names else row.attempt.duration for row in shown]
    longest = max(drawn)
    bars = ["#" * round(_BAR * seconds / longest) if 0 < seconds <= longest else "" for seconds in drawn]
    header = ["wall", "CPU", "CPU wait", "peak memory", "leaks alive", *(one_line(name, 24) for name in names)]
    table = [[*header, f"({one_line(names[0], _BAR - 2) if names else 'wall'})", "test"]]
    table += ([*_figures(row, names), bar, _name(layout, row, names)] for row, bar in zip(shown, bars, strict=True))
    layout.heading("timings in seconds" + (f", the slowest {len(shown)}" if len(shown) < len(rows) else ""))
    layout.table(table, ">" * len(header) + "<<")
    layout.count_rest(rows, _ROWS_SHOWN)
    for sentence in slowing.values():
        layout.text(sentence, style="yellow")


def _spans(attempt: Attempt) -> dict[str, float]:
    spans: dict[str, float] = {}
    for activity in attempt.activities:
        if activity.kind == "span":
            spans[activity.name] = spans.get(activity.name, 0.0) + activity.duration
    return spans


def _figures(row: _Row, names: list[str]) -> list[str]:
    attempt = row.attempt
    times = [_seconds(each) for each in (attempt.duration, attempt.cpu, attempt.cpu_wait)]
    memory = show_size(attempt.memory) if attempt.memory else ""
    return [*times, memory, str(attempt.leaks_alive), *(_seconds(row.spans.get(name)) for name in names)]


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:.2f}"


def _name(layout: Layout, row: _Row, in_columns: list[str]) -> str:
    verdict = "" if row.attempt.verdict == "passed" else row.attempt.verdict.replace("_", " ")
    spans = (f"{one_line(name, 24)} {seconds:.2f}" for name, seconds in row.spans.items() if name not in in_columns)
    return name_of(layout, row.test, verdict, *spans)


def _slowing(rows: Sequence[_Row], names: list[str]) -> Iterator[tuple[str, str]]:
    """The spans that got slower as the run went on, each with a sentence that says so."""
    by_span: dict[str, list[_Row]] = {name: [] for name in names}
    for row in rows:
        for name in row.spans:
            by_span[name].append(row)
    for name, timed in by_span.items():
        if not (third := len(timed) // 3):
            continue
        early, middle, late = (
            median([row.spans[name] for row in part]) for part in (timed[:third], timed[third:-third], timed[-third:])
        )
        if late >= max(early * _SLOWER_TIMES, early + _SLOWER_SECONDS) and late >= middle:
            sentence = f"'{one_line(name, 60)}' slowed from {show_duration(early)} to {show_duration(late)}"
            sentence += f" over {plural(len(timed), 'test')}"
            before, after = timed[0].attempt.leaks_alive, timed[-1].attempt.leaks_alive
            yield name, sentence + (f", while the leaks alive grew from {before} to {after}" if after > before else "")
