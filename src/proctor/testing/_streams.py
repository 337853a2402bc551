"""What `subprocess.run`'s keywords mean for a child's standard streams, when the child may be started again."""

import codecs
import os
import stat
import subprocess
from typing import Any


class Streams:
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
