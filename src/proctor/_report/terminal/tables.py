"""The closing report's tables of a run in several parts: a plan's steps, its artifacts, and repeated rounds."""

import os
from collections import defaultdict
from collections.abc import Sequence

from proctor._model import verdicts
from proctor._model.summary import BAD, RAN, Step, Summary, TestResult
from proctor._model.text import plural, show_duration
from proctor._report.parts import Part, deciding_attempt, place
from proctor._report.terminal.layout import Layout
from proctor._report.text import first_line, one_line
from proctor._report.wording import status_style, status_word, tally
from proctor._store import runs as store

_RATES_SHOWN = 40
_ROUNDS_SHOWN = 20


def step_word(step: Step) -> str:
    if step.state != "ran":
        return step.state.replace("_", " ")
    return status_word(step.exit_code, of_command=step.runner == "exec" and step.exit_code == step.runner_status)


def step_account(part: Part) -> str:
    """What the step's tests came to, and the first thing that went wrong besides."""
    step, tests, incidents = part
    if step.state != "ran":
        return first_line(step.reason)
    facts = tally(verdicts.count(tests)) if step.runner != "exec" else []
    if step.runner == "exec":
        facts += (first_line(deciding_attempt(test).message, 80) for test in tests if test.verdict in BAD)
    besides = [first_line(each.detail, 80) for each in incidents if verdicts.incident_status(each)][:1]
    return "; ".join(dict.fromkeys(filter(None, [", ".join(facts), *besides])))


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
            account = f"{green:,} of {len(rounds):,} rounds green" + (
                f"; round {worst.step.round}: {account}" if status else ""
            )
        seconds = sum(part.step.duration for part in rounds)
        rows.append([one_line(name or ""), step_word(worst.step), show_duration(seconds) if seconds else "", account])
    layout.table([["step", "result", "time", ""], *rows], "<<><", (status_style(row[1]) for row in rows))


def show_artifacts(layout: Layout, summary: Summary) -> None:
    rows = [
        [one_line(each.path), f"{each.size:,}", one_line(each.sha256[:16]), _kept_at(summary, each.kept)]
        for step in summary.steps
        for each in step.artifacts
    ]
    if rows:
        layout.heading("artifacts")
        layout.table([["file", "bytes", "sha256", "kept as"], *rows], "<><<")


def show_rates(layout: Layout, summary: Summary) -> None:
    """For each test that failed in some round: how often, and how well that many rounds pin the rate down."""
    from proctor._model.statistics import interval

    rounds_of: dict[tuple[str | None, str], list[TestResult]] = defaultdict(list)
    for test in summary.tests:
        if test.verdict in BAD or test.verdict in RAN:
            rounds_of[test.step, test.id].append(test)
    failing = [
        (bad, tests)
        for tests in rounds_of.values()
        if (bad := [each for each in tests if each.verdict in BAD or each.flaky])
    ]
    if not failing:
        if rounds := max((len({test.round for test in tests}) for tests in rounds_of.values()), default=0):
            most = _percent(interval(0, rounds)[1])
            layout.text(
                f"No test failed in {plural(rounds, 'round')}; a failure rate of up to {most} is still possible."
            )
        return
    failing.sort(key=lambda pair: -len(pair[0]) / len(pair[1]))
    rows = []
    for bad, tests in layout.some(failing, _RATES_SHOWN):
        low, high = interval(len(bad), len(tests))
        where = ", ".join(str(test.round) for test in bad[:5]) + (", ..." if len(bad) > 5 else "")
        step = f" ({one_line(bad[0].step)})" if bad[0].step not in (None, bad[0].id) and bad[0].step else ""
        rate = _percent(len(bad) / len(tests))
        rows.append(
            [
                f"{len(bad)}/{len(tests)}",
                rate,
                f"{_percent(low)} to {_percent(high)}",
                where,
                one_line(bad[0].id) + step,
            ]
        )
    layout.heading("failure rates")
    layout.table([["failed", "rate", "95% interval", "in rounds", "test"], *rows], ">>><<")
    layout.rest(failing, _RATES_SHOWN)
    if any(step.settings.until_fail for step in summary.steps):
        layout.text("--until-fail stops at the first failure, so these rates lean high.")


def show_rounds(layout: Layout, summary: Summary, parts: Sequence[Part]) -> None:
    """Each round with its log; of many, those that were not green."""
    rounds = [part for part in parts if part.step.state == "ran"]
    listed = (
        rounds
        if len(layout.some(rounds, _ROUNDS_SHOWN)) == len(rounds)
        else [part for part in rounds if part.step.exit_code]
    )
    if not listed:
        return
    rows = [
        [
            place(part.step.name, part.step.round, repeated=True),
            step_word(part.step),
            show_duration(part.step.duration),
            _kept_at(summary, part.step.log),
            step_account(part),
        ]
        for part in layout.some(listed, _ROUNDS_SHOWN)
    ]
    layout.heading("rounds" if listed is rounds else "rounds that were not green")
    layout.table([["", "result", "time", "log", ""], *rows], "<<><<")
    layout.rest(listed, _ROUNDS_SHOWN)


def _kept_at(summary: Summary, name: str) -> str:
    """A path from the working directory, where this project still has the run; else one from the run's directory."""
    try:
        path = store.state_directory() / "runs" / summary.id / name
        return one_line(os.path.relpath(path) if name and os.path.exists(path) else name)
    except OSError:
        return one_line(name)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share in (0, 1) else f"{share:.2%}" if share < 0.01 else f"{share:.1%}"
