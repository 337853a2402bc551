"""Handing over a diagnosis: its files, its lines on the terminal, and the exit status."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from proctor._model.diagnosis import Comparison, Explanation
from proctor._model.errors import UsageError
from proctor._model.text import clean
from proctor._plan.reports import ReportFile, clear_reports
from proctor._report.terminal.console import Line, Terminal
from proctor._store.files import write_whole


class Delivery:
    """Made before the work begins, so that a file which cannot be written costs no time, and none is left stale."""

    def __init__(self, json_path: str | None, html_path: str | None) -> None:
        wanted = {"json": json_path, "html": html_path}
        self._files = [ReportFile(option, Path(path)) for option, path in wanted.items() if path]
        clear_reports(self._files)
        to_stdout = any(str(file.path) == "/dev/stdout" for file in self._files)
        self.terminal = Terminal(sys.stderr if to_stdout else sys.stdout)

    def hand_over(self, result: Comparison | Explanation, lines: Sequence[Line], stopped_by: int | None = None) -> int:
        faults = []
        for file in self._files:
            try:
                write_whole(file.path, _render(result, file.option))
            except OSError as error:
                faults.append(f"cannot write {file.path}: {error.strerror or error}")
        self.terminal.print_lines(lines)
        if faults:
            raise UsageError("; ".join(faults))
        return 0 if stopped_by in (None, signal.SIGINT) else 128 + (stopped_by or 0)


def _render(result: Comparison | Explanation, form: str) -> bytes:
    result = msgspec.convert(_encodable(msgspec.to_builtins(result)), type(result))
    if form == "json":
        return msgspec.json.encode(result) + b"\n"
    from proctor._report import html

    return html.compare_page(result) if isinstance(result, Comparison) else html.why_page(result)


def _encodable(value: Any) -> Any:
    """A command line may hold bytes that are no UTF-8."""
    if isinstance(value, dict):
        return {clean(key): _encodable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_encodable(each) for each in value]
    return clean(value) if isinstance(value, str) else value
