"""proctor's voice on a stream that it shares with the tests."""

import codecs
import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Literal, TextIO

from proctor._report import workflow
from proctor._report.harmless import harmless, one_line
from proctor._report.outlet import Outlet

Style = Literal["", "bold", "dim", "red", "green", "yellow"]
Line = tuple[Style, str]

_CODES = {"bold": "1", "dim": "2", "red": "1;31", "green": "1;32", "yellow": "1;33"}

_PATIENCE = 10.0  # seconds for a reader that takes nothing, between jobs and after them
_ENGINE_PATIENCE = 0.25  # while a job runs, since the engine's clocks wait as long as we do
_LONGEST_BACKLOG = 8 << 20  # bytes of a job's output kept for a slow reader; the step's log has it all


class Terminal:
    """The engine's console. No method raises, and none waits longer than `patience` for a reader that has stopped."""

    def __init__(self, stream: TextIO | None, patience: float = _PATIENCE) -> None:
        self.github = workflow.under_github()
        self._stream = stream
        self._patience = patience
        self._outlet = _outlet_of(stream)
        self._encoder = codecs.getincrementalencoder(getattr(stream, "encoding", None) or "utf-8")("backslashreplace")
        self._columns = _columns_of(stream)
        self._colour = _wants_colour(on_terminal=self._columns is not None)
        self._at_line_start: bool | None = True  # None: a job may have written since we did
        self._teed = False  # the running job's output comes through `echo`
        self._dropped = 0
        self._pause: tuple[str, str] | None = None  # while GitHub's commands are stopped
        self._in_group = False

    @property
    def trouble(self) -> str:
        """Why output was lost, if it was. A reader that left, like `head`, wanted no more."""
        if self._outlet is None or isinstance(self._outlet.error, BrokenPipeError):
            return ""
        if self._outlet.error:
            return self._outlet.error.strerror or "it failed"
        return "nothing reads it" if self._outlet.waiting else ""

    def say(self, text: str) -> None:
        self._send(b"", hurried=True)
        if self._outlet and self._outlet.waiting:
            return
        if not self._teed:
            self._at_line_start = None
        self._write(self._render([("yellow", f"proctor: {text}")]), hurried=True)
        if not self._teed:
            self._at_line_start = None

    def echo(self, data: bytes) -> None:
        self._teed = True
        if self._outlet and self._outlet.waiting > _LONGEST_BACKLOG:
            self._dropped += len(data)
            self._send(b"", hurried=True)
        elif data:
            self._own_up_to_dropping()
            self._send(data, hurried=True)
            self._at_line_start = data.endswith(b"\n")

    def group_marks(self, title: str) -> tuple[str, str] | None:
        """GitHub cannot nest groups, so a step that is folded has no folds within it."""
        if not self.github or self._in_group:
            return None
        start, end = workflow.command("group", one_line(title)), workflow.command("endgroup")
        stop, resume = self._pause or workflow.pause_marks()
        if self._pause:
            return f"{resume}\n{start}\n{stop}", f"{resume}\n{end}\n{stop}"
        return f"{start}\n{stop}", f"{resume}\n{end}"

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
        folds = self.github and bool(title) and self._pause is None
        pause = workflow.pause_marks() if self.github and self._pause is None else None
        if folds:
            self.command(workflow.command("group", one_line(title or "")))
            self._in_group = True
        elif title:
            self.print(f"proctor: {one_line(title)}", "bold")
        if pause:
            self.command(pause[0])
            self._pause = pause
        try:
            yield
        finally:
            self._own_up_to_dropping()
            self._send(b"")
            if not self._teed:
                self._at_line_start = None
            self._teed = False
            if pause:
                self._pause = None
                self.command(pause[1])
            if folds:
                self._in_group = False
                self.command(workflow.command("endgroup"))

    def _own_up_to_dropping(self) -> None:
        if self._dropped:
            notice = f"proctor: {self._dropped:,} bytes are left out here, as nothing read them; the log has them"
            self._dropped = 0
            self._write(self._render([("yellow", notice)]), hurried=True)

    def _render(self, lines: Iterable[Line]) -> str:
        safe = [(style, harmless(text)) for style, text in lines]
        shown = [f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and self._colour else text for style, text in safe]
        if self.github and self._pause is None and any(workflow.may_hold_command(text) for _, text in safe):
            stop, resume = workflow.pause_marks()
            shown = [stop, *shown, resume]
        return "".join(f"{text}\n" for text in shown)

    def _write(self, text: str, hurried: bool = False) -> None:
        if text:
            self._send(self._encoder.encode(self._new_line() + text), hurried)
            self._at_line_start = True

    def _new_line(self) -> str:
        """What brings the cursor to the start of an empty line."""
        at_start = self._at_line_start
        if at_start is None and self._outlet:
            at_start = self._outlet.ends_a_line()
        if at_start is None and self._columns and not self.github:
            # A full row of blanks wraps only if the row held something already.
            return " " * (_columns_of(self._stream) or self._columns) + "\r"
        return "" if at_start else "\n"

    def _send(self, data: bytes, hurried: bool = False) -> None:
        if self._outlet is None:
            with contextlib.suppress(OSError, ValueError):
                if self._stream is not None:
                    self._stream.write(data.decode(self._stream.encoding or "utf-8", "replace"))
        elif hurried:
            self._outlet.send(data, _ENGINE_PATIENCE, limit=_ENGINE_PATIENCE)
        else:
            self._outlet.send(data, self._patience)


def _outlet_of(stream: TextIO | None) -> Outlet | None:
    """None for a stream in memory, and for one that was closed before we began."""
    try:
        return Outlet(stream.fileno()) if stream is not None else None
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
