"""The closing report: what went wrong, the likeliest common cause first, and the verdict last."""

import sys
from collections.abc import Mapping

from proctor._model.gates import left_to_merge
from proctor._model.summary import Summary
from proctor._report.parts import is_repeated, split
from proctor._report.terminal.console import Terminal
from proctor._report.terminal.layout import Layout
from proctor._report.wording import verdict_line


def print_closing(
    summary: Summary,
    terminal: Terminal,
    *,
    timings: bool = False,
    remarks: Mapping[str, str] | None = None,
    full: bool = False,
) -> None:
    """`full` is for a reader who has not seen the runner's own output: every failure, and no list cut short."""
    ran_nothing_on_purpose = summary.plan is None and summary.steps and not any(step.gated for step in summary.steps)
    if ran_nothing_on_purpose and not (summary.exit_code or summary.incidents or full):
        return
    layout = Layout(full, is_repeated(summary))
    retried = any(len(test.attempts) > 1 for test in summary.tests)
    if summary.exit_code or summary.incidents or retried:
        _show_trouble(layout, summary)
    _show_tables(layout, summary, timings or any(step.settings.timings for step in summary.steps))
    if remarks:
        from proctor._report.terminal.tests import show_remarks

        show_remarks(layout, remarks)
    layout.gap()
    for note in _notes(summary):
        layout.text(f"proctor: note: {note}")
    terminal.print_lines(layout.lines)
    if terminal.github:
        from proctor._report.github.annotations import publish

        publish(summary, terminal)
    style, verdict = verdict_line(summary)
    terminal.print(verdict, style)
    if trouble := terminal.trouble:
        Terminal(sys.stderr, patience=1).print(f"proctor: the report could not be printed: {trouble}\n{verdict}")


def _show_trouble(layout: Layout, summary: Summary) -> None:
    from proctor._report.terminal import incidents, tests

    parts, _ = split(summary)
    in_bursts = incidents.show_bursts(layout, summary)
    incidents.show_incidents(layout, summary, in_bursts)
    incidents.show_leaks(layout, summary)
    tests.show_failures(layout, parts, in_bursts)
    tests.show_retries(layout, summary)
    tests.show_unrun(layout, parts)
    # The runner's own list serves where it is the last thing on the screen.
    if not layout.repeated and (layout.lines or len(parts) > 1 or not all(part.step.reported for part in parts)):
        tests.show_bad_tests(layout, summary)
    tests.show_rechecks(layout, summary)


def _show_tables(layout: Layout, summary: Summary, timings: bool) -> None:
    if timings:
        from proctor._report.terminal.timings import show_timings

        show_timings(layout, summary)
    if layout.repeated or summary.plan is not None:
        from proctor._report.terminal import tables

        parts, _ = split(summary)
        if layout.repeated:
            tables.show_rounds(layout, summary, parts)
            tables.show_rates(layout, summary)
        tables.show_artifacts(layout, summary)
        tables.show_steps(layout, summary, parts)


def _notes(summary: Summary) -> list[str]:
    deferred = dict.fromkeys(option for step in summary.steps for option in left_to_merge(step))
    if not deferred:
        return summary.notes
    return [*summary.notes, f"this is one shard; `proctor merge` holds all of them together to {', '.join(deferred)}"]
