"""Handing over a diagnosis: its files, its lines on the terminal, and the exit status."""

import signal
import sys
from collections.abc import Sequence

from proctor._model.diagnosis import Comparison, Explanation, Hunt
from proctor._report.files import clear_reports, report_files, takes_stdout, write_reports
from proctor._report.terminal.console import Line, Terminal


class Delivery:
    """Made before the work begins, so that a file which cannot be written costs no time, and none is left stale."""

    def __init__(self, json_path: str | None, html_path: str | None) -> None:
        self._files = report_files(json=json_path, html=html_path)
        clear_reports(self._files)
        self.terminal = Terminal(sys.stderr if takes_stdout(self._files) else sys.stdout)

    def hand_over(
        self, result: Comparison | Explanation | Hunt, lines: Sequence[Line], stopped_by: int | None = None
    ) -> int:
        try:
            write_reports(result, self._files)
        finally:
            self.terminal.print_lines(lines)
        return 0 if stopped_by in (None, signal.SIGINT) else 128 + (stopped_by or 0)
