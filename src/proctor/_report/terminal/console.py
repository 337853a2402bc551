"""Printing on a stream that proctor shares with the tests."""

import codecs
import contextlib
import math
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, TextIO

from proctor._os.terminal import shows_colours
from proctor._report.github import commands
from proctor._report.terminal.writer import Writer
from proctor._report.text import escape_controls, one_line

Style = Literal["", "bold", "dim", "red", "green", "yellow"]
Line = tuple[Style, str]

_CODES = {"bold": "1", "dim": "2", "red": "1;31", "green": "1;32", "yellow": "1;33"}

_TIMEOUT = 10.0  # seconds to wait for a reader that takes nothing, between jobs and after them
_TIMEOUT_IN_JOB = 0.25  # the same while a job runs, when waiting would hold up the engine
_LONGEST_BACKLOG = 8 << 20  # bytes of a job's output kept for a slow reader; the step's log has it all


class Terminal:
    """The engine's console. No method raises.

    Outside a job it waits `timeout` for a reader that has stopped, such as a pager, and then as long as `may_wait`.
    """

    def __init__(
        self, stream: TextIO | None, timeout: float = _TIMEOUT, may_wait: Callable[[], bool] = lambda: False
    ) -> None:
        self.github = commands.under_github()
        self._stream = stream
        self._timeout = timeout
        self._may_wait = may_wait
        self._writer = _writer_of(stream)
        self._encoder = codecs.getincrementalencoder(getattr(stream, "encoding", None) or "utf-8")("backslashreplace")
        self._columns = _columns_of(stream)
        self._colour = _wants_colour(
            on_terminal=bool(stream and self._columns is not None and shows_colours(stream.fileno()))
        )
        self._at_line_start: bool | None = True  # None: unknown, as a job may have written since we did
        self._teed = False  # the running job's output comes through `echo`
        self._dropped = 0
        self._in_group = False

    @property
    def error(self) -> str:
        """Why output was lost, if it was. A reader that left, like `head`, wanted no more."""
        if self._writer is None or isinstance(self._writer.error, BrokenPipeError):
            return ""
        if self._writer.error:
            return self._writer.error.strerror or "it failed"
        return "nothing reads it" if self._writer.waiting else ""

    def say(self, text: str) -> None:
        """Dropped if the reader is behind: it would be stale by the time it was read, and the report repeats it."""
        self._send(b"", in_job=True)
        if self._writer and self._writer.waiting:
            return
        if not self._teed:
            self._at_line_start = None
        self._write(f"{self.notice(text)}\n", in_job=True)
        if not self._teed:
            self._at_line_start = None

    def notice(self, text: str) -> str:
        return self._render([("yellow", f"proctor: {text}")]).removesuffix("\n")

    def echo(self, data: bytes) -> None:
        self._teed = True
        if self._writer and self._writer.waiting > _LONGEST_BACKLOG:
            self._dropped += len(data)
            self._send(b"", in_job=True)
        elif data:
            self._report_dropped()
            self._send(data, in_job=True)
            self._at_line_start = data.endswith(b"\n")

    def group_marks(self, title: str) -> tuple[str, str] | None:
        """GitHub cannot nest groups, so a step that is folded has no folds within it."""
        if not self.github or self._in_group:
            return None
        return commands.command("group", one_line(title)), commands.command("endgroup")

    def print(self, text: str, style: Style = "") -> None:
        """Print plain text, from the start of a line."""
        self.print_lines([(style, text)])

    def print_lines(self, lines: Iterable[Line]) -> None:
        self._write(self._render(lines))

    def command(self, *lines: str) -> None:
        """Print workflow commands, which are to be obeyed."""
        self._write("".join(f"{line}\n" for line in lines))

    @contextlib.contextmanager
    def section(self, title: str | None) -> Iterator[None]:
        """Around a job, which may write to the stream itself."""
        marks = self.group_marks(title) if title else None
        if marks:
            self.command(marks[0])
            self._in_group = True
        elif title:
            self.print(f"proctor: {one_line(title)}", "bold")
        try:
            yield
        finally:
            self._report_dropped()
            self._send(b"")
            if not self._teed:
                self._at_line_start = None
            self._teed = False
            if marks:
                self._in_group = False
                self.command(marks[1])

    def _report_dropped(self) -> None:
        if self._dropped:
            notice = self.notice(f"{self._dropped:,} bytes are left out here, as nothing read them; the log has them")
            self._dropped = 0
            self._write(f"{notice}\n", in_job=True)

    def _render(self, lines: Iterable[Line]) -> str:
        shown = []
        for style, text in lines:
            text = commands.neutralise(escape_controls(text)) if self.github else escape_controls(text)
            shown.append(f"\x1b[{_CODES[style]}m{text}\x1b[0m\n" if style and self._colour else f"{text}\n")
        return "".join(shown)

    def _write(self, text: str, in_job: bool = False) -> None:
        if text:
            self._send(self._encoder.encode(self._new_line() + text), in_job)
            self._at_line_start = True

    def _new_line(self) -> str:
        """What brings the cursor to the start of an empty line."""
        at_start = self._at_line_start
        if at_start is None and self._writer:
            at_start = self._writer.ends_a_line()
        if at_start is None and self._columns and not self.github:
            # As zsh does it: a full row of blanks wraps to the next row only if this one held something already.
            return " " * (_columns_of(self._stream) or self._columns) + "\r"
        return "" if at_start else "\n"

    def _send(self, data: bytes, in_job: bool = False) -> None:
        if self._writer is None:
            with contextlib.suppress(OSError, ValueError):
                if self._stream is not None:
                    self._stream.write(data.decode(self._stream.encoding or "utf-8", "replace"))
        elif in_job:
            self._writer.send(data, _TIMEOUT_IN_JOB, limit=_TIMEOUT_IN_JOB)
        else:
            self._writer.send(data, self._timeout)
            while self._writer.waiting and self._may_wait():
                self._writer.send(b"", math.inf, limit=_TIMEOUT_IN_JOB)


def _writer_of(stream: TextIO | None) -> Writer | None:
    """None for a stream in memory, and for one that was closed before we began."""
    try:
        return Writer(stream.fileno()) if stream is not None else None
    except (OSError, ValueError):
        return None


def _columns_of(stream: TextIO | None) -> int | None:
    """None where it is no terminal, and 0 where the terminal does not know."""
    try:
        return os.get_terminal_size(stream.fileno()).columns if stream is not None else None
    except (OSError, ValueError):
        return None


def _wants_colour(on_terminal: bool) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (on_terminal and os.environ.get("TERM") != "dumb")
