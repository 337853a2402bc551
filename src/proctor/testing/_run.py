"""`run_process`: like `subprocess.run`, but a crash is not mistaken for an answer."""

import codecs
import math
import os
import re
import stat
import subprocess
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from proctor._os.children import Child
from proctor.testing import _arguments
from proctor.testing._arguments import Argv, Regex
from proctor.testing._directories import PrivateDirectories
from proctor.testing._errors import Attempt, CrashWarning, ProcessCrash, ProcessTimeout, as_text, clip, encodable
from proctor.testing._supervisor import emit

_TIMED_OUT = "timed out"
_KILLED = -9  # the status of a child that even a kill has not ended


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
        text = f"{call.name} {attempt.crash} (attempt {len(made)} of {allowed})"
        emit("child-crash", name=call.name, signal=attempt.signal, detail=text)
        if len(made) >= allowed:
            raise ProcessCrash(call.argv, made)
        warnings.warn(f"{text}; trying again", CrashWarning, stacklevel=2)
        emit("retry", name=call.name, attempt=len(made) + 1)
        call.streams.rewind()
    result = ProcessResult(call.argv, made)
    if check:
        result.check_returncode()
    return result


def _find_crash(attempt: Attempt, banners: Sequence[re.Pattern[str]], done_marker: str | None) -> str | None:
    """Say why an attempt is no verdict, or return None if it is one, right or wrong."""
    if attempt.signal:
        return attempt.outcome
    streams = [as_text(attempt.stdout), as_text(attempt.stderr)] if banners or done_marker else []
    for banner in banners:
        for stream in streams:
            if found := banner.search(stream):
                return f"printed the crash banner {clip(found.group(), 200)!r} and {attempt.outcome}"
    if attempt.returncode == 0 and done_marker is not None and not any(done_marker in stream for stream in streams):
        return f"exited with status 0 without printing {done_marker!r}"
    return None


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
        self.streams = _Streams(options)
        self._banners = _checked_banners(crash_output, self.streams)
        self._done_marker = _checked_marker(done_marker, self.streams)
        self._private = _arguments.checked_variables(private)
        self._core, self._options = core, options

    def attempt(self) -> Attempt:
        directories, attempt = PrivateDirectories(self._private), None
        try:
            options = {**self._options, "env": directories.added_to(self._options.get("env"))}
            child = Child(self.argv, options, self.streams.feed, self._core)
            try:
                attempt = self._judge(child, in_time=child.wait(self.timeout))
                return attempt
            finally:
                # What a crashed child left would disturb the next attempt. Ctrl-C leaves nothing behind either.
                if attempt is None or attempt.crash:
                    child.end_tree()
                child.close()
        finally:
            directories.release(replace=bool(attempt and attempt.crash))

    def _judge(self, child: Child, in_time: bool) -> Attempt:
        attempt = Attempt(child.pid, _KILLED if child.returncode is None else child.returncode, "", "", child.duration)
        stdout, stderr = (
            self.streams.decode(each, cut_short=not in_time or bool(attempt.signal)) for each in child.output
        )
        attempt = attempt._replace(stdout=stdout, stderr=stderr)
        return attempt._replace(crash=_find_crash(attempt, self._banners, self._done_marker) if in_time else _TIMED_OUT)


class _Streams:
    """Takes the keywords about text out of `options`, and leaves there what Popen needs to give bytes."""

    def __init__(self, options: dict[str, Any]) -> None:
        text, newlines = options.pop("text", None), options.pop("universal_newlines", None)
        encoding, errors = options.pop("encoding", None), options.pop("errors", None)
        self._binary = False in (text, newlines) and not (encoding or errors)
        self._encoding, self._errors = encoding or "utf-8", errors or "replace"
        codecs.lookup(self._encoding), codecs.lookup_error(self._errors)

        self.feed: bytes | None = None
        if (given := options.pop("input", None)) is not None:
            if options.get("stdin") is not None:
                raise ValueError("give either input or stdin, not both")
            if not isinstance(given, (str, bytes, bytearray, memoryview)):
                raise TypeError(f"input must be text or bytes, not {type(given).__name__}")
            options["stdin"] = subprocess.PIPE
            self.feed = given.encode(self._encoding, errors or "strict") if isinstance(given, str) else bytes(given)

        if options.pop("capture_output", True):
            options.setdefault("stdout", subprocess.PIPE)
            options.setdefault("stderr", subprocess.PIPE)
        self.stdout_captured = options.get("stdout") == subprocess.PIPE
        self.stderr_captured = options.get("stderr") == subprocess.PIPE

        source = _descriptor(options.get("stdin"))
        mode = 0 if source is None else os.fstat(source).st_mode
        # A second attempt would read only what the first left, and its wrong answer would pass for a verdict.
        self.repeatable = not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))
        self._source = (source, os.lseek(source, 0, os.SEEK_CUR)) if source is not None and stat.S_ISREG(mode) else None

    def rewind(self) -> None:
        if self._source:
            os.lseek(*self._source, os.SEEK_SET)

    def decode(self, output: bytes | None, *, cut_short: bool) -> str | bytes | None:
        if output is None or self._binary:
            return output
        text = output.decode(self._encoding, "replace" if cut_short else self._errors)
        return text.replace("\r\n", "\n").replace("\r", "\n")


def _descriptor(stream: Any) -> int | None:
    if stream is None or isinstance(stream, int):
        return stream if stream is not None and stream >= 0 else None
    return int(stream.fileno())


def _checked_banners(crash_output: Regex | Iterable[Regex], streams: _Streams) -> Sequence[re.Pattern[str]]:
    regexes = [crash_output] if isinstance(crash_output, (str, bytes, re.Pattern)) else crash_output
    banners = [_arguments.checked_regex("crash_output", regex) for regex in regexes]
    for banner in banners:
        if banner.search(""):
            raise ValueError(f"crash_output: {banner.pattern!r} matches empty output, so every run would be a crash")
    if banners and not (streams.stdout_captured or streams.stderr_captured):
        raise ValueError("crash_output needs captured output, but stdout and stderr both go elsewhere")
    return banners


def _checked_marker(done_marker: str | None, streams: _Streams) -> str | None:
    if done_marker is None:
        return None
    if not isinstance(done_marker, str):
        raise TypeError(f"done_marker must be text, not {done_marker!r}")
    if not done_marker:
        raise ValueError("done_marker must not be empty")
    if not streams.stdout_captured:
        raise ValueError("done_marker needs captured output, but stdout goes elsewhere")
    return done_marker
