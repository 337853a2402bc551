"""The closing report: what went wrong, the likeliest common cause first, and the verdict last."""

import sys
from collections.abc import Mapping

from proctor._model.gates import left_to_merge
from proctor._model.summary import Summary
from proctor._report.console import Terminal
from proctor._report.parts import is_repeated, split
from proctor._report.sheet import Sheet
from proctor._report.verdict import verdict_line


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
    sheet = Sheet(full, is_repeated(summary))
    retried = any(len(test.attempts) > 1 for test in summary.tests)
    if summary.exit_code or summary.incidents or retried:
        _show_trouble(sheet, summary)
    _show_tables(sheet, summary, timings or any(step.settings.timings for step in summary.steps))
    if remarks:
        from proctor._report.results import show_remarks

        show_remarks(sheet, remarks)
    sheet.gap()
    for note in _notes(summary):
        sheet.text(f"proctor: note: {note}")
    terminal.print_lines(sheet.lines)
    if terminal.github:
        from proctor._report.github import publish

        publish(summary, terminal)
    style, verdict = verdict_line(summary)
    terminal.print(verdict, style)
    if trouble := terminal.trouble:
        Terminal(sys.stderr, patience=0).print(f"proctor: the report could not be printed: {trouble}\n{verdict}")


def _show_trouble(sheet: Sheet, summary: Summary) -> None:
    from proctor._report import incidents, results

    parts, _ = split(summary)
    in_bursts = incidents.show_bursts(sheet, summary)
    incidents.show_incidents(sheet, summary, in_bursts)
    incidents.show_leaks(sheet, summary)
    results.show_failures(sheet, parts, in_bursts)
    results.show_retries(sheet, summary)
    results.show_unrun(sheet, parts)
    # The runner's own list serves where it is the last thing on the screen.
    if not sheet.repeated and (sheet.lines or len(parts) > 1 or not all(part.step.reported for part in parts)):
        results.show_bad_tests(sheet, summary)
    results.show_rechecks(sheet, summary)


def _show_tables(sheet: Sheet, summary: Summary, timings: bool) -> None:
    if timings:
        from proctor._report.timings import show_timings

        show_timings(sheet, summary)
    if sheet.repeated or summary.plan is not None:
        from proctor._report import steps

        parts, _ = split(summary)
        if sheet.repeated:
            steps.show_rounds(sheet, summary, parts)
            steps.show_rates(sheet, summary)
        steps.show_artifacts(sheet, summary)
        steps.show_steps(sheet, summary, parts)


def _notes(summary: Summary) -> list[str]:
    deferred = dict.fromkeys(option for step in summary.steps for option in left_to_merge(step))
    if not deferred:
        return summary.notes
    return [*summary.notes, f"this is one shard; `proctor merge` holds all of them together to {', '.join(deferred)}"]
