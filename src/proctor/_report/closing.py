"""The closing report."""

from collections.abc import Mapping

from proctor._model.summary import Summary
from proctor._report.console import Terminal
from proctor._report.verdict import verdict_line


def print_closing(
    summary: Summary, terminal: Terminal, *, timings: bool = False, remarks: Mapping[str, str] | None = None
) -> None:
    for incident in summary.incidents:
        terminal.print(f"{incident.kind}: {incident.subject}: {incident.detail}\n{incident.report}")
    terminal.print_lines([verdict_line(summary)])
