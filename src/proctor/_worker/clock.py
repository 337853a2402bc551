"""The limits on each thing that a process does, and the clock that holds it to the current one."""

import math
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from proctor._model.settings import DEFAULT_TIMEOUT, Settings
from proctor._model.text import clean
from proctor._schedule.catalog import Test

LONGEST_WIND_DOWN = 60.0  # seconds for what follows an interruption, however long the limit was

_SHORTEST_BETWEEN = 5.0  # seconds for the runner's own work between phases, however short the tests' limit
_CLOSING, _EXIT = 600.0, 60.0


class Stop(Struct, frozen=True):
    """Why the whole run is to end early."""

    kind: Literal["deadline", "interrupt", "terminate"]
    from_terminal: bool = False
    repeated: bool = False  # the user has asked more than once


class Now(Struct, frozen=True):
    clock: float  # seconds, not counting suspensions
    elapsed: float  # since the run began
    origin: float  # `time.monotonic` when the run began
    stop: Stop | None = None


class Limits(Struct, frozen=True):
    """In seconds, where 0 is no limit."""

    settings: Settings
    bounds: Mapping[str, float] = {}  # as `Job.limits`
    configured: tuple[float, bool] | None = None  # as `messages.Configured.timeout`

    @property
    def general(self) -> float:
        return DEFAULT_TIMEOUT if self.settings.timeout is None else self.settings.timeout

    @property
    def between_phases(self) -> float:
        return self.general and max(self.general, _SHORTEST_BETWEEN)

    @property
    def closing(self) -> float:
        return _CLOSING if self.settings.shutdown_timeout is None else self.settings.shutdown_timeout

    @property
    def exit(self) -> float | None:
        """None where the closing clock covers the interpreter's exit too."""
        return _EXIT if self.settings.shutdown_timeout is None else None

    def for_phase(self, test: Test, phase: str) -> tuple[float, bool]:
        """The limit, and whether it is for all three phases together, as pytest-timeout's is."""
        seconds, together = self._own(test, phase)
        bound = self.bounds.get(clean(test.id)) if self.bounds else None
        return (bound, False) if bound and not 0 < seconds < bound else (seconds, together)

    def _own(self, test: Test, phase: str) -> tuple[float, bool]:
        if test.options.timeout is not None:
            return test.options.timeout, False
        limit = test.collected.timeout or (self.configured if self.settings.timeout is None else None)
        if limit is None or test.collected.timed_by_plugin or (limit[1] and phase != "call"):
            return self.general, False
        return max(limit[0], 0.0), not limit[1]


class Clock:
    __slots__ = ("began", "due", "limit", "starts")

    def __init__(self) -> None:
        self.began = self.limit = 0.0
        self.due = math.inf
        self.starts = 0  # tells one stretch of time from the next

    def start(self, now: float, limit: float) -> None:
        self.began, self.limit, self.due = now, limit, now + limit if limit else math.inf
        self.starts += 1

    def leave_out(self, seconds: float) -> None:
        self.due += seconds
