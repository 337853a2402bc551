"""Hands out GPUs. A process keeps its devices for as long as it lives, since a driver reads the variable only once."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property


class Devices:
    """`managed` means `--gpus`. Without it, unmarked tests see what they would have seen without proctor."""

    def __init__(self, find: Callable[[], list[str]], managed: bool, serial: bool) -> None:
        self._find = find
        self._managed = managed
        self._serial = serial
        self._shared: Counter[str] = Counter()
        self._taken: set[str] = set()
        self._unrestricted = 0  # processes that were given no device, and so may use any

    @cached_property
    def ids(self) -> list[str]:
        """Asking the driver takes time, so without `--gpus` that waits until a marked test turns up."""
        return self._find()

    def claim(self, count: int) -> tuple[str, ...] | None:
        """`count` devices that nobody else has, or for 0 a share of one. None if that must wait."""
        if self._serial:
            return tuple(self.ids[: count or None]) if count or self._managed else ()
        if count:
            free = [each for each in self.ids if each not in self._taken and not self._shared[each]]
            if self._unrestricted or len(free) < count:
                return None
            self._taken.update(free[:count])
            return tuple(free[:count])
        if not (self._managed and self.ids):
            self._unrestricted += not self._taken
            return None if self._taken else ()
        free = sorted((each for each in self.ids if each not in self._taken), key=self._shared.__getitem__)
        self._shared.update(free[:1])
        return tuple(free[:1]) or None

    def release(self, count: int, devices: tuple[str, ...]) -> None:
        if self._serial:
            return
        if count:
            self._taken.difference_update(devices)
        elif devices:
            self._shared.subtract(devices)
        else:
            self._unrestricted -= 1
