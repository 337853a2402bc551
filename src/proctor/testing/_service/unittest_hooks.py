"""Joins services to the standard library's runner. It has no plugins, so the first service wraps two of its methods."""

import functools
import sys
import unittest
from types import FrameType
from typing import Any

from proctor.testing._service import registry

_installed = False


def install() -> bool:
    """False unless the caller is within unittest's runner."""
    global _installed
    callers = _callers_in_unittest()
    if not _installed:
        _installed = True
        _wrap_run()
        _wrap_failure_text()
        for frame in callers:  # a test that is already under way missed the wrapper
            if frame.f_code.co_name == "run" and isinstance(case := frame.f_locals.get("self"), unittest.TestCase):
                case._cleanups.insert(0, (registry.after_test, (), {}))  # type: ignore[attr-defined]
                break
    return bool(callers)


def _callers_in_unittest() -> list[FrameType]:
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") in ("unittest.case", "unittest.suite", "unittest.loader"):
            frames.append(frame)
        frame = frame.f_back
    return frames


def _wrap_run() -> None:
    original = unittest.TestCase.run

    @functools.wraps(original)
    def run(self: unittest.TestCase, *args: Any, **kwargs: Any) -> Any:
        registry.before_test()
        self.addCleanup(registry.after_test)  # first in, so it runs after the test's own
        return original(self, *args, **kwargs)

    unittest.TestCase.run = run  # type: ignore[method-assign]


def _wrap_failure_text() -> None:
    original = unittest.TestResult._exc_info_to_string  # type: ignore[attr-defined]

    @functools.wraps(original)
    def with_tails(self: unittest.TestResult, error: Any, *args: Any, **kwargs: Any) -> str:
        text: str = original(self, error, *args, **kwargs)
        return text + "".join(f"\n{section.title}\n{section.text}\n" for section in registry.sections(error[1]))

    unittest.TestResult._exc_info_to_string = with_tails  # type: ignore[attr-defined]
