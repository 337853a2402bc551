"""The closing report's tables for a run in several parts: rounds, a plan's steps and artifacts, and shards."""

import os
from collections import defaultdict
from collections.abc import Sequence

from proctor._model import verdicts
from proctor._model.statistics import interval, show_interval, show_rate
from proctor._model.summary import BAD, RAN, Summary, TestResult
from proctor._model.text import plural, show_duration
from proctor._report.parts import Part
from proctor._report.terminal.layout import Layout, status_style
from proctor._report.text import one_line
from proctor._report.wording import SHARD_COLUMNS, place, shard_row, step_account, step_word, with_asides
from proctor._store import runs as store

_RATES_SHOWN = 40
_ROWS_SHOWN = 20  # of more rounds or shards than this, only those that were not green are listed


def show_steps(layout: Layout, summary: Summary, parts: Sequence[Part]) -> None:
    by_name = defaultdict(list)
    for part in parts:
        by_name[part.step.name].append(part)
    if summary.plan is None or not by_name:
        return
    layout.heading(f"plan {one_line(summary.plan)}")
    rows = []
    for name, rounds in by_name.items():
        status = verdicts.worst(part.step.exit_code for part in rounds)
        worst = next(part for part in rounds if part.step.exit_code == status)
        account = step_account(worst)
        if len(rounds) > 1:
            green = sum(part.step.state == "ran" and not part.step.exit_code for part in rounds)
            worst_round = f"; round {worst.step.round}: {account}" if status else ""
            account = f"{green:,} of {len(rounds):,} rounds green{worst_round}"
        seconds = sum(part.step.duration for part in rounds)
        rows.append([one_line(name or ""), step_word(worst.step), show_duration(seconds) if seconds else "", account])
    layout.table([["step", "result", "time", ""], *rows], "<<><", (status_style(row[1]) for row in rows))


def show_shards(layout: Layout, summary: Summary) -> None:
    whole = layout.fits(summary.shards, _ROWS_SHOWN)
    if rows := [shard_row(shard) for shard in summary.shards if whole or shard.exit_code]:
        layout.heading("shards" if whole else f"{len(rows):,} of {len(summary.shards):,} shards were not green")
        layout.table(
            [SHARD_COLUMNS, *layout.first(rows, _ROWS_SHOWN)], "<<<><<<", (status_style(row[1]) for row in rows)
        )
        layout.count_rest(rows, _ROWS_SHOWN)


def show_artifacts(layout: Layout, summary: Summary) -> None:
    runs = [(str(shard.index), shard.id, shard.steps) for shard in summary.shards] or [("", summary.id, summary.steps)]
    rows = [
        [shard, one_line(each.path), f"{each.size:,}", one_line(each.sha256[:16]), _kept_at(run_id, each.kept)]
        for shard, run_id, steps in runs
        for step in steps
        for each in step.artifacts
    ]
    if rows:
        layout.heading("artifacts")
        layout.table([["shard", "file", "bytes", "sha256", "kept as"], *rows], "<<><<")


def show_rounds(layout: Layout, summary: Summary, parts: Sequence[Part]) -> None:
    ran = [part for part in parts if part.step.state == "ran"]
    whole = layout.fits(ran, _ROWS_SHOWN)
    if not (listed := [part for part in ran if whole or part.step.exit_code]):
        return
    rows = [["", "result", "time", "log", ""]]
    for part in layout.first(listed, _ROWS_SHOWN):
        step, log = part.step, _kept_at(summary.id, part.step.log)
        rows.append(
            [place(step, repeated=True), step_word(step), show_duration(step.duration), log, step_account(part)]
        )
    layout.heading("rounds" if whole else "rounds that were not green")
    layout.table(rows, "<<><<")
    layout.count_rest(listed, _ROWS_SHOWN)


def show_rates(layout: Layout, summary: Summary) -> None:
    """For each test that failed in some round: how often, and how well that many rounds pin the rate down."""
    runs_of: dict[tuple[str | None, str], list[TestResult]] = defaultdict(list)
    for test in summary.tests:
        if test.verdict in BAD or test.verdict in RAN:
            runs_of[test.step, test.id].append(test)
    pairs = (([test for test in runs if test.verdict in BAD or test.flaky], runs) for runs in runs_of.values())
    failing = sorted((pair for pair in pairs if pair[0]), key=lambda pair: -len(pair[0]) / len(pair[1]))
    if not failing:
        if rounds := max((len({test.round for test in runs}) for runs in runs_of.values()), default=0):
            most = show_rate(interval(0, rounds)[1])
            layout.text(
                f"No test failed in {plural(rounds, 'round')}; a failure rate of up to {most} is still possible."
            )
        return
    rows = [["failed", "rate", "95% interval", "in rounds", "test"]]
    for bad, runs in layout.first(failing, _RATES_SHOWN):
        test, bounds = bad[0], show_interval(interval(len(bad), len(runs)))
        where = ", ".join(str(each.round) for each in bad[:5]) + (", ..." if len(bad) > 5 else "")
        name = with_asides(one_line(test.id), one_line(test.step or "") if test.step != test.id else "")
        rows.append([f"{len(bad)}/{len(runs)}", show_rate(len(bad) / len(runs)), bounds, where, name])
    layout.heading("failure rates")
    layout.table(rows, ">>><<")
    layout.count_rest(failing, _RATES_SHOWN)
    if any(step.settings.until_fail for step in summary.steps):
        layout.text("--until-fail stops at the first failure, so these rates lean high.")


def _kept_at(run_id: str, name: str) -> str:
    """A path from the working directory, where this project still has the run; else one from the run's directory."""
    try:
        path = store.state_directory() / "runs" / run_id / name
        return one_line(os.path.relpath(path) if name and os.path.exists(path) else name)
    except (OSError, ValueError):
        return one_line(name)
