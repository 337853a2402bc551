"""Work that has to wait now and then, without holding up the supervisor's one loop."""

from collections.abc import Generator
from typing import Generic, TypeVar

T = TypeVar("T")
Steps = Generator[float, None, T]  # it yields the seconds to wait before it can go on


class Task(Generic[T]):
    result: T

    def __init__(self, steps: Steps[T]) -> None:
        self.wake_at = 0.0
        self._steps = steps

    def advance(self, now: float) -> bool:
        """Returns whether it is done."""
        if now < self.wake_at:
            return False
        try:
            self.wake_at = now + next(self._steps)
        except StopIteration as end:
            self.result = end.value
            return True
        return False
