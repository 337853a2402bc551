"""`--deadline`, for a whole run and for one step of a plan."""

import contextlib
from collections.abc import Callable, Iterator

from msgspec import Struct

from proctor._model.summary import Incident
from proctor._model.text import show_duration


class _Deadline(Struct, eq=False):
    seconds: float
    due: float
    reported: bool = False


class Deadlines:
    def __init__(self, clock: Callable[[], float], seconds: float) -> None:
        self._clock = clock
        self._all = [_Deadline(seconds, clock() + seconds)] if seconds else []

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        before = self._all
        self._all = [*before, _Deadline(seconds, self._clock() + seconds)] if seconds else before
        try:
            yield
        finally:
            self._all = before

    @property
    def passed(self) -> bool:
        return any(self._clock() >= each.due for each in self._all)

    def postpone(self, seconds: float) -> None:
        for each in self._all:
            each.due += seconds

    def take_incident(self) -> Incident | None:
        """The incident for a deadline that has passed, once."""
        deadline = next((each for each in self._all if self._clock() >= each.due), None)
        if deadline is None or deadline.reported:
            return None
        deadline.reported = True
        detail = f"the deadline of {show_duration(deadline.seconds)} has passed"
        return Incident(kind="timeout", phase="run", detail=detail, fatal=True)
