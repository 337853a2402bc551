"""One start of a child, and the rule that tells a verdict from a crash."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from proctor.testing._text import as_text, clip, ending, last_lines, quoted, signal_name

_LINES_SHOWN = 20


class Attempt(NamedTuple):
    pid: int
    returncode: int
    stdout: Any  # text, unless the caller asked for bytes or sent the stream elsewhere
    stderr: Any
    duration: float
    crash: str | None = None  # why it gave no verdict; None if it gave one

    @property
    def signal(self) -> str | None:
        """The name of the signal that ended the child."""
        return signal_name(-self.returncode) if self.returncode < 0 else None

    @property
    def outcome(self) -> str:
        return self.crash or ending(self.returncode)


def find_crash(attempt: Attempt, banners: Sequence[re.Pattern[str]], done_marker: str | None) -> str | None:
    """Say why an attempt is no verdict, or return None if it is one, right or wrong."""
    if attempt.returncode < 0:
        return ending(attempt.returncode)
    streams = [as_text(attempt.stdout), as_text(attempt.stderr)] if banners or done_marker else []
    for banner in banners:
        for stream in streams:
            if found := banner.search(stream):
                return f"printed the crash banner {clip(found.group(), 200)!r} and {ending(attempt.returncode)}"
    if attempt.returncode == 0 and done_marker is not None and not any(done_marker in stream for stream in streams):
        return f"exited with status 0 without printing {done_marker!r}"
    return None


def describe(attempts: Sequence[Attempt]) -> str:
    lines = []
    for number, attempt in enumerate(attempts, 1):
        lines.append(f"attempt {number} (pid {attempt.pid}, {attempt.duration:.2f}s): {attempt.outcome}")
        for name, output in (("stdout", attempt.stdout), ("stderr", attempt.stderr)):
            if tail := last_lines(as_text(output), _LINES_SHOWN):
                lines += [f"  {name}:", quoted(tail)]
    return "\n".join(lines)
