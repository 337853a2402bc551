"""What `proctor.testing` raises, and how that is worded. All of it survives pickling, since tests use process pools."""

import os
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from proctor._os import shell
from proctor._os.processes import crash_name, ending

_LINES_SHOWN = 20
_LONGEST_LINE = 1000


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
        return crash_name(self.returncode)

    @property
    def outcome(self) -> str:
        return self.crash or ending(self.returncode)


class CrashWarning(RuntimeWarning):
    """A child or a service crashed, and the test went on."""

    __module__ = "proctor.testing"


class CleanupWarning(RuntimeWarning):
    """A `cleanup` command failed or hung."""

    __module__ = "proctor.testing"


class ProcessCrash(subprocess.SubprocessError):
    """No attempt gave a verdict."""

    __module__ = "proctor.testing"

    def __init__(self, cmd: list[str], attempts: Sequence[Attempt]) -> None:
        super().__init__(cmd, attempts)
        self.cmd, self.attempts = cmd, list(attempts)
        self.proctor_child_crash = (os.path.basename(cmd[0]), attempts[-1].signal)  # read by proctor's agent

    def __str__(self) -> str:
        count = f"{len(self.attempts)} attempt{'s' if len(self.attempts) > 1 else ''}"
        return _describe(self.cmd, f"gave no verdict in {count}: it {self.attempts[-1].outcome}", self.attempts)


class ProcessTimeout(subprocess.TimeoutExpired):
    """The child ran past its limit, and was ended with all that it had started."""

    __module__ = "proctor.testing"

    def __init__(self, cmd: list[str], timeout: float, attempts: Sequence[Attempt]) -> None:
        super().__init__(cmd, timeout, attempts[-1].stdout, attempts[-1].stderr)
        self.args, self.attempts = (cmd, timeout, attempts), list(attempts)

    def __str__(self) -> str:
        return _describe(self.cmd, f"timed out after {self.timeout:g}s, and its process tree was ended", self.attempts)


class ServiceError(RuntimeError):
    """A service did not start, died, or stayed unhealthy. The message ends with its log's tail."""

    __module__ = "proctor.testing"


class WaitTimeout(AssertionError):
    """What a test waited for did not happen."""

    __module__ = "proctor.testing"

    def __init__(self, message: str, elapsed: float = 0, polls: int = 0, last: object = None) -> None:
        super().__init__(message)
        self.elapsed, self.polls, self.last = elapsed, polls, last


def _describe(cmd: list[str], headline: str, attempts: Sequence[Attempt]) -> str:
    lines = [f"{os.path.basename(cmd[0])} {headline}", f"command: {clip(shell.join(cmd))}"]
    for number, attempt in enumerate(attempts, 1):
        lines.append(f"attempt {number} (pid {attempt.pid}, {attempt.duration:.2f}s): {attempt.outcome}")
        for name, output in (("stdout", attempt.stdout), ("stderr", attempt.stderr)):
            if tail := last_lines(as_text(output), _LINES_SHOWN):
                lines += [f"  {name}:", quoted(tail)]
    return encodable("\n".join(lines))


def clip(text: str, limit: int = _LONGEST_LINE) -> str:
    """Keep both ends of a long text."""
    return text if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-(limit // 2) :]}"


def last_lines(text: str, count: int) -> str:
    lines = text.replace("\r\n", "\n").rstrip("\n").rsplit("\n", count)[-count:] if count > 0 else []
    return "\n".join(map(clip, lines))


def quoted(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())


def as_text(output: str | bytes | None) -> str:
    return output.decode("utf-8", "replace") if isinstance(output, bytes) else output or ""


def encodable(text: str) -> str:
    """File names can hold lone surrogates, which xdist cannot send."""
    return text.encode("utf-8", "backslashreplace").decode()


def show_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def show_probe(probe: object) -> str:
    return str(getattr(probe, "__name__", None) or repr(probe))
