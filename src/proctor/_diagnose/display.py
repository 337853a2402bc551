"""`compare`, `why` and `hunt` on a terminal: their progress, and their results."""

import contextlib
import shutil
import sys
import time
from collections.abc import Callable, Iterator

from proctor._model.diagnosis import Comparison, Experiment, Explanation, Hunt
from proctor._model.statistics import show_interval, show_rate
from proctor._model.text import plural, show_duration
from proctor._report.terminal.console import Line, Terminal
from proctor._report.terminal.layout import Layout
from proctor._report.text import one_line

Advance = Callable[[float, Callable[[], str]], None]  # how far it has come, and a way to get the words for that

_GROUPS_SHOWN = 8
_IDS_SHOWN = 50
_BAR = 20  # columns
_ERASE = "\x1b[K"  # the rest of the line


@contextlib.contextmanager
def progress(total: float | None, every: float) -> Iterator[Advance]:
    """A bar on a terminal. In a log, a line when the words have changed, at most `every` so many seconds."""
    if sys.stderr is None or not sys.stderr.isatty():
        terminal = Terminal(sys.stderr)
        yield _throttled(lambda _, words: terminal.print(f"proctor: {words}"), every, at_once=not every)
        return
    started = time.monotonic()

    def draw(done: float, words: str) -> None:
        bar = f"[{'#' * round(_BAR * min(done / total, 1)):{_BAR}}] " if total else ""
        line = f"{bar}{show_duration(round(time.monotonic() - started))} {words}"
        print(f"\r{line[: shutil.get_terminal_size().columns - 1]}{_ERASE}", end="", file=sys.stderr, flush=True)

    try:
        yield _throttled(draw, min(every, 0.1), at_once=True)
    finally:
        print(f"\r{_ERASE}", end="", file=sys.stderr, flush=True)


def _throttled(show: Callable[[float, str], None], every: float, at_once: bool) -> Advance:
    due, shown = time.monotonic() + (0 if at_once else every), ""

    def advance(done: float, describe: Callable[[], str]) -> None:
        nonlocal due, shown
        if (now := time.monotonic()) >= due and (words := one_line(describe())) != shown:
            due, shown = now + every, words
            show(done, words)

    return advance


def comparison_lines(comparison: Comparison) -> list[Line]:
    layout = Layout(full=True, repeated=False)
    rows = [["arm", "failures", "trials", "rate", "95% interval", "median time", "p"]]
    for arm in comparison.arms:
        rows.append(
            [
                one_line(arm.name),
                f"{arm.failures:,}",
                f"{arm.trials:,}",
                show_rate(arm.failures / arm.trials) if arm.trials else "",
                show_interval(arm.interval),
                "" if arm.median_duration is None else f"{arm.median_duration:.3f}s",
                "" if arm.p_value is None else f"{arm.p_value:.2g}",
            ]
        )
    layout.table(rows, "<>>><>>")
    for arm in comparison.arms:
        if arm.groups:
            layout.gap()
            layout.text(f"Failures of {one_line(arm.name)}:", style="bold")
        for group in arm.groups[:_GROUPS_SHOWN]:
            layout.text(f"{group.count:>6,}  {group.outcome}{': ' if group.shape else ''}{one_line(group.shape)}")
        if rest := arm.groups[_GROUPS_SHOWN:]:
            layout.text(f"{sum(group.count for group in rest):>6,}  in {plural(len(rest), 'other way')}; see --json")
    _show_doubts(layout, comparison.not_established)
    layout.gap()
    layout.text(f"{comparison.conclusion}: {one_line(comparison.finding, 2000)}", style="bold")
    return layout.lines


def explanation_lines(explanation: Explanation) -> list[Line]:
    layout = Layout(full=True, repeated=False)
    layout.heading(f"{plural(explanation.runs, 'run')} in {show_duration(explanation.duration)}")
    header = ["experiment", "to", "failed", "95% interval", "time", "besides"]
    if explanation.experiments:
        layout.table([header, *map(_experiment_row, explanation.experiments)], "<<><><")
    _show_doubts(layout, explanation.not_established)
    layout.gap()
    _show_answer(layout, explanation)
    return layout.lines


def hunt_lines(hunt: Hunt) -> list[Line]:
    layout = Layout(full=True)
    layout.heading(f"{plural(hunt.runs, 'run')} in {show_duration(hunt.duration)}")
    rows = [
        [each.name, f"{each.runs:,}", f"{each.failures:,} of {each.tests:,}", f"{each.duration:.1f}s"]
        for each in hunt.rounds
    ]
    if rows:
        layout.table([["the tests ran", "runs", "failed", "time"], *rows], "<>>>")
    for first, *others in hunt.groups():
        layout.gap()
        _show_answer(layout, first)
        _show_ids(layout, "also:", [each.test for each in others])
    if hunt.always_failing:
        layout.gap()
        layout.text("Failed every time, and so not flaky:", style="bold")
        _show_ids(layout, "", hunt.always_failing)
    _show_doubts(layout, hunt.not_established)
    layout.gap()
    found = plural(len(hunt.findings), "flaky test") if hunt.findings else "no flaky test"
    layout.text(f"proctor: {found} found among {plural(hunt.tests, 'test')}", style="bold")
    return layout.lines


def _show_answer(layout: Layout, explanation: Explanation) -> None:
    _show_ids(layout, "test:", [explanation.test])
    if explanation.failure:
        layout.text(f"failure:   {one_line(explanation.failure)}")
    layout.text(f"cause:     {explanation.cause}. {one_line(explanation.finding, 2000)}", style="bold")
    remark = " (its module's import is enough)"
    _show_ids(
        layout,
        "culprit:",
        [each + remark * (each.partition("::")[0] in explanation.imports) for each in explanation.culprits],
    )
    for change in explanation.state:
        where = f", at {change.line}" if change.line else ""
        layout.text(f"state:     {one_line(f'{change.name}: {change.before} -> {change.after}{where}', 2000)}")
    if explanation.reproduce:
        layout.text(f"reproduce: {explanation.reproduce}")


def _show_ids(layout: Layout, label: str, ids: list[str]) -> None:
    for each in ids[:_IDS_SHOWN]:
        layout.text(f"{label:{11 if label else 2}}{one_line(each, 2000)}")
    if more := ids[_IDS_SHOWN:]:
        layout.text(f"and {len(more):,} more; see --json", 11)


def _experiment_row(experiment: Experiment) -> list[str]:
    besides = [f"{experiment.other_failures} failed otherwise"] if experiment.other_failures else []
    besides += [f"{experiment.no_verdict} without a verdict"] if experiment.no_verdict else []
    return [
        one_line(experiment.name),
        experiment.purpose,
        f"{experiment.failures} of {experiment.runs}",
        show_interval(experiment.interval) if experiment.runs > 1 else "",
        f"{experiment.duration:.1f}s",
        ", ".join(besides),
    ]


def _show_doubts(layout: Layout, doubts: list[str]) -> None:
    if doubts:
        layout.gap()
        layout.text("Not established:", style="bold")
    for sentence in doubts:
        layout.text(f"- {one_line(sentence, 2000)}", 2)
