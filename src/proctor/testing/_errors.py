"""What `proctor.testing` raises. All of it survives pickling, since tests use process pools."""

import os
import shlex
import subprocess
from collections.abc import Sequence

from proctor.testing._attempt import Attempt, describe
from proctor.testing._text import clip, encodable


class CrashWarning(RuntimeWarning):
    """A child or a service crashed, and the test went on."""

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
        return _story(self.cmd, f"gave no verdict in {count}: it {self.attempts[-1].outcome}", self.attempts)


class ProcessTimeout(subprocess.TimeoutExpired):
    """The child ran past its limit, and was ended with all that it had started."""

    __module__ = "proctor.testing"

    def __init__(self, cmd: list[str], timeout: float, attempts: Sequence[Attempt]) -> None:
        super().__init__(cmd, timeout, attempts[-1].stdout, attempts[-1].stderr)
        self.args, self.attempts = (cmd, timeout, attempts), list(attempts)

    def __str__(self) -> str:
        return _story(self.cmd, f"timed out after {self.timeout:g}s, and its process tree was ended", self.attempts)


class ServiceError(RuntimeError):
    """A service did not start, died, or stayed unhealthy. The message ends with its log's tail."""

    __module__ = "proctor.testing"


class WaitTimeout(AssertionError):
    """What a test waited for did not happen."""

    __module__ = "proctor.testing"

    def __init__(self, message: str, elapsed: float = 0, polls: int = 0, last: object = None) -> None:
        super().__init__(message)
        self.elapsed, self.polls, self.last = elapsed, polls, last


def _story(cmd: list[str], headline: str, attempts: Sequence[Attempt]) -> str:
    return encodable(f"{os.path.basename(cmd[0])} {headline}\ncommand: {clip(shlex.join(cmd))}\n{describe(attempts)}")
