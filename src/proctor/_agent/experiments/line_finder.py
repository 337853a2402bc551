"""Finds the line that changes some state, by looking at that state after each line of the project's code."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Collection, Iterable
from types import FrameType
from typing import Any

from .base import Context
from .places import Place, Reading

_LONGEST = 3.0  # seconds that looking may add to the tests


class LineFinder:
    def __init__(self, context: Context, names: Collection[str]) -> None:
        self.lines: dict[str, str] = {}  # by a change's name, the last line that made it: "shop.py:12"
        self._context, self._names = context, names
        self._readings: dict[Place, Reading] = {}
        self._line = ""
        self._clock, self._spent = time.perf_counter, 0.0
        self._earlier_tracer = sys.gettrace()
        sys.settrace(self._trace)

    def watch(self, places: Iterable[Place]) -> None:
        for place in places:
            if any(name.startswith(place.name) for name in self._names):
                self._readings[place] = place.remembered

    def stop(self) -> None:
        sys.settrace(self._earlier_tracer)
        self._look()

    def _where(self, frame: FrameType) -> str | None:
        path = self._context.in_project(frame.f_code.co_filename)
        return f"{path}:{frame.f_lineno}" if path and frame.f_globals.get("__package__") != __package__ else None

    def _trace(self, frame: FrameType, event: str, _: object) -> Any:
        if self._spent > _LONGEST or not (line := self._where(frame)):
            return None
        self._look()
        caller = frame.f_back
        if event == "return":  # the calling line goes on
            while caller and not self._where(caller):
                caller = caller.f_back
            line = caller and self._where(caller)
        self._line = line or ""
        return self._trace

    def _look(self) -> None:
        if self._spent > _LONGEST:
            return
        began = self._clock()
        for place, last in self._readings.items():
            with contextlib.suppress(Exception):
                self._readings[place] = now = place.read()
                self.lines |= {each.name: self._line for each in place.changes(last, now) if each.name in self._names}
        self._spent += self._clock() - began
        if self._spent > _LONGEST:
            self.lines.clear()  # a later line may change it again, unseen
