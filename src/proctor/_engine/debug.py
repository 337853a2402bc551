"""`PROCTOR_DEBUG=1`: a log of what the workers say and the scheduler decides, in the run's directory."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from proctor._model.text import shorten
from proctor._protocol import messages

_LONGEST_LINE = 2000
_WITH_VARIABLES = (messages.Variables, messages.Configured)  # their secrets are not known to the mask yet


class DebugLog:
    def __init__(self, path: Path, mask: Callable[[str], str]) -> None:
        self._file = path.open("a", encoding="utf-8", buffering=1)
        self._mask = mask

    @classmethod
    def if_wanted(cls, directory: Path | None, mask: Callable[[str], str]) -> "DebugLog | None":
        if directory is None or os.environ.get("PROCTOR_DEBUG", "") in ("", "0"):
            return None
        return cls(directory / "debug.log", mask)

    def write(self, at: float, source: str, what: object) -> None:
        text = type(what).__name__ if isinstance(what, _WITH_VARIABLES) else repr(what)
        with contextlib.suppress(OSError):
            self._file.write(f"{at:9.4f} {source:<10} {shorten(self._mask(text), _LONGEST_LINE)}\n")

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()
