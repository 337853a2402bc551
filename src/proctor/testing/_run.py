"""`run_process`: like `subprocess.run`, but a crash is not mistaken for an answer."""

import math
import os
import re
import subprocess
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from proctor.testing import _arguments
from proctor.testing._arguments import Argv, Regex
from proctor.testing._attempt import Attempt, find_crash
from proctor.testing._clock import now
from proctor.testing._errors import CrashWarning, ProcessCrash, ProcessTimeout
from proctor.testing._journal import emit
from proctor.testing._launch import launch, launcher_failed
from proctor.testing._pipes import Pipes
from proctor.testing._private import Lease
from proctor.testing._streams import Streams
from proctor.testing._text import encodable
from proctor.testing._tree import Family, new_mark

_GRACE = 1.0  # between TERM and KILL
_TIMED_OUT = "timed out"


class ProcessResult(subprocess.CompletedProcess[Any]):
    """The attempt that gave a verdict. `attempts` also lists the crashes before it."""

    def __init__(self, args: list[str], attempts: list[Attempt]) -> None:
        super().__init__(args, attempts[-1].returncode, attempts[-1].stdout, attempts[-1].stderr)
        self.attempts = attempts


def run_process(
    argv: Argv,
    *,
    timeout: float | None = 600,
    attempts: int = 3,
    crash_output: Regex | Iterable[Regex] = (),
    done_marker: str | None = None,
    private: str | Iterable[str] = (),
    core: bool = False,
    **run_kwargs: Any,
) -> ProcessResult:
    """Run a program and capture its output as text. A normal exit returns at once, whatever its status.

    An attempt gives no verdict if it dies of a signal, prints what a `crash_output` regex matches, or exits with 0
    without printing `done_marker`. It is then retried with a `CrashWarning`; after `attempts`, `ProcessCrash` is
    raised. An attempt that outlasts `timeout` is ended with all that it started, and raises `ProcessTimeout`.

    Each variable in `private` names a directory that is this worker's own, and is replaced after a crash. No core
    is dumped unless `core` is set. Other keywords are those of `subprocess.run`.
    """
    __tracebackhide__ = True
    check = run_kwargs.pop("check", False)
    _arguments.check_count("attempts", attempts, least=1)
    call = _Call(argv, timeout, crash_output, done_marker, private, core, run_kwargs)
    allowed = attempts if call.streams.repeatable else 1
    made: list[Attempt] = []
    while True:
        made.append(attempt := call.attempt())
        emit("process", name=call.name, pid=attempt.pid, duration=attempt.duration, outcome=attempt.outcome)
        if attempt.crash is None:
            break
        if attempt.crash == _TIMED_OUT:
            raise ProcessTimeout(call.argv, call.timeout, made)
        story = f"{call.name} {attempt.crash} (attempt {len(made)} of {allowed})"
        emit("child-crash", name=call.name, signal=attempt.signal, detail=story)
        if len(made) >= allowed:
            raise ProcessCrash(call.argv, made)
        warnings.warn(f"{story}; trying again", CrashWarning, stacklevel=2)
        emit("retry", name=call.name, attempt=len(made) + 1)
        call.streams.rewind()
    result = ProcessResult(call.argv, made)
    if check:
        result.check_returncode()
    return result


class _Call:
    """The checked arguments of one call."""

    def __init__(
        self,
        argv: Argv,
        timeout: float | None,
        crash_output: Regex | Iterable[Regex],
        done_marker: str | None,
        private: str | Iterable[str],
        core: bool,
        options: dict[str, Any],
    ) -> None:
        if options.get("shell"):
            raise ValueError("a shell turns its child's signal into a status; give argv as a list, without shell=True")
        self.argv = _arguments.checked_argv(argv)
        self.name = encodable(os.path.basename(self.argv[0]))
        self.timeout = math.inf if timeout is None else timeout
        _arguments.check_seconds("timeout", self.timeout)
        self.streams = Streams(options)
        self._banners = _checked_banners(crash_output, self.streams)
        self._done_marker = _checked_marker(done_marker, self.streams)
        self._private = _arguments.checked_variables(private)
        self._core, self._options = core, options

    def attempt(self) -> Attempt:
        lease, attempt = Lease(self._private), None
        try:
            options = {**self._options, "env": lease.added_to(self._options.get("env"))}
            # Where the launcher failed, a direct start raises the OSError that says why.
            attempt = self._start(options, direct=False) or self._start(options, direct=True)
            assert attempt is not None
            return attempt
        finally:
            lease.end(spoilt=attempt is not None and attempt.crash is not None)

    def _start(self, options: dict[str, Any], *, direct: bool) -> Attempt | None:
        mark, started = new_mark(), now()
        process = launch(self.argv, options, mark, core=self._core, direct=direct)
        family, pipes, attempt = Family(process.pid, mark), Pipes(process, self.streams.feed), None
        try:
            if timed_out := not pipes.wait_for_exit(started + self.timeout):
                family.end(_GRACE, pipes.pump)
                pipes.wait_for_exit(now() + _GRACE)
            duration, output = now() - started, pipes.collect()
            returncode = -9 if process.returncode is None else process.returncode
            if not direct and launcher_failed(returncode, *output):
                return None
            stdout, stderr = (self.streams.decode(each, cut_short=timed_out or returncode < 0) for each in output)
            attempt = Attempt(process.pid, returncode, stdout, stderr, duration)
            crash = _TIMED_OUT if timed_out else find_crash(attempt, self._banners, self._done_marker)
            attempt = attempt._replace(crash=crash)
            return attempt
        finally:
            # What a crashed child left running would disturb the next attempt. Ctrl-C leaves nothing behind either.
            if attempt is None or attempt.crash is not None:
                family.end(_GRACE, pipes.pump)
                process.poll()
                pipes.collect()
            pipes.close()


def _checked_banners(crash_output: Regex | Iterable[Regex], streams: Streams) -> Sequence[re.Pattern[str]]:
    regexes = [crash_output] if isinstance(crash_output, (str, bytes, re.Pattern)) else crash_output
    banners = [_arguments.checked_regex("crash_output", regex) for regex in regexes]
    for banner in banners:
        if banner.search(""):
            raise ValueError(f"crash_output: {banner.pattern!r} matches empty output, so every run would be a crash")
    if banners and not (streams.stdout_captured or streams.stderr_captured):
        raise ValueError("crash_output needs captured output, but stdout and stderr both go elsewhere")
    return banners


def _checked_marker(done_marker: str | None, streams: Streams) -> str | None:
    if done_marker is None:
        return None
    if not isinstance(done_marker, str):
        raise TypeError(f"done_marker must be text, not {done_marker!r}")
    if not done_marker:
        raise ValueError("done_marker must not be empty")
    if not streams.stdout_captured:
        raise ValueError("done_marker needs captured output, but stdout goes elsewhere")
    return done_marker
