"""The closing report: what went wrong, the likeliest common cause first, and the verdict last.

Every run waits for this, so the code of each section is imported only if the run has something to put in it.
"""

import os
import sys
from collections.abc import Iterator, Mapping

from proctor._model import verdicts
from proctor._model.gates import left_to_merge
from proctor._model.summary import BAD, Step, Summary
from proctor._report.parts import is_repeated, split
from proctor._report.terminal.console import Terminal
from proctor._report.terminal.layout import Layout, status_style
from proctor._report.text import one_line
from proctor._report.wording import reason_of, run_word, verdict_line


def print_closing(
    summary: Summary,
    terminal: Terminal,
    *,
    timings: bool = False,
    history: Mapping[str, str] | None = None,
    full: bool = False,
) -> None:
    """`full` is for a reader who has not seen the runner's own output: every failure, and no list cut short.

    `history` holds what earlier runs say of a test, by its id.
    """
    ran_nothing_on_purpose = summary.plan is None and summary.steps and not any(step.gated for step in summary.steps)
    if ran_nothing_on_purpose and not (summary.exit_code or summary.incidents or full):
        return
    layout = Layout(full, is_repeated(summary))
    eventful = any(len(test.attempts) > 1 or test.quarantined for test in summary.tests)
    if summary.exit_code or summary.incidents or eventful or history:
        _show_tests_and_incidents(layout, summary, history or {})
    _show_tables(layout, summary, timings or any(step.settings.timings for step in summary.steps))
    layout.gap()
    if eventful:
        from proctor._report.terminal.tests import show_quarantine

        show_quarantine(layout, summary)
    for note in _notes(summary):
        layout.text(f"proctor: note: {note}")
    if summary.exit_code and (full or summary.shards or not _cause_is_plain(summary)):
        layout.text(f"proctor: why: {reason_of(summary)}", style="bold")
    terminal.print_lines(layout.lines)
    if terminal.github:
        _tell_github(summary, terminal)
    verdict = verdict_line(summary)
    terminal.print(verdict, status_style(run_word(summary)))
    if error := terminal.error:
        Terminal(sys.stderr, timeout=1).print(f"proctor: the report could not be printed: {error}\n{verdict}")


def _show_tests_and_incidents(layout: Layout, summary: Summary, history: Mapping[str, str]) -> None:
    from proctor._report.terminal import incidents, tests

    parts, _ = split(summary)
    on_screen = _step_on_screen(layout, summary)
    in_bursts = incidents.show_bursts(layout, summary)
    incidents.show_incidents(layout, summary, in_bursts, on_screen)
    incidents.show_leaks(layout, summary)
    tests.show_failures(layout, parts, in_bursts, on_screen)
    tests.show_retries(layout, summary)
    tests.show_unrun(layout, parts)
    # No list is needed where the runner's own list of failures is still the last thing on the screen.
    if not layout.repeated and (layout.lines or len(parts) > 1 or not all(part.step.reported for part in parts)):
        tests.show_bad_tests(layout, summary)
    tests.show_rechecks(layout, summary)
    tests.show_history(layout, history)


def _step_on_screen(layout: Layout, summary: Summary) -> Step | None:
    """The step whose own output stands just above this report, and need not be quoted."""
    if layout.full or summary.shards:
        return None
    return next((step for step in reversed(summary.steps) if step.state == "ran"), None)


def _show_tables(layout: Layout, summary: Summary, timings: bool) -> None:
    if timings or any(each.kind == "memory" for each in summary.incidents):
        from proctor._report.terminal.timings import show_memory_growth, show_timings

        if timings:
            show_timings(layout, summary)
        show_memory_growth(layout, summary)
    if layout.repeated or summary.plan is not None or summary.shards:
        from proctor._report.terminal import tables

        parts, _ = split(summary)
        if layout.repeated:
            tables.show_rounds(layout, summary, parts)
            tables.show_rates(layout, summary)
        tables.show_artifacts(layout, summary)
        tables.show_steps(layout, summary, parts)
        tables.show_shards(layout, summary)


def _notes(summary: Summary) -> Iterator[str]:
    yield from summary.notes
    if deferred := dict.fromkeys(option for step in summary.steps for option in left_to_merge(step)):
        yield f"this is one shard; `proctor merge` holds all of them together to {', '.join(deferred)}"


def _cause_is_plain(summary: Summary) -> bool:
    """Whether the runner, the sections above or the verdict line say already why the run is not green."""
    return (
        summary.exit_code == verdicts.NOTHING_COLLECTED
        or any(verdicts.incident_status(each) or each.kind == "error" for each in summary.incidents)
        or any(module.verdict == "failed" for step in summary.steps for module in step.modules)
        or (run_word(summary) == "red" and any(test.verdict in BAD and not test.quarantined for test in summary.tests))
    )


def _tell_github(summary: Summary, terminal: Terminal) -> None:
    from proctor._report.github.annotations import annotations
    from proctor._report.github.step_summary import append_step_summary

    terminal.command(*annotations(summary))
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            append_step_summary(summary, path)
        except OSError as error:
            terminal.print(f"proctor: note: cannot write the step summary {one_line(path)}: {error.strerror}")
