"""`--pin-seed`: seeds `random` and numpy at the start and before each test, and the generators made without a seed."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

from .base import Context, ImportWatcher, Listener, is_users_frame


def start(seeds: list[int], context: Context) -> Listener:
    """With several seeds each test takes the next, so that one process can try many on one test."""
    return _Seeding(seeds)


class _Seeding(Listener):
    def __init__(self, seeds: list[int]) -> None:
        self._coming, self._seed = iter(seeds), seeds[0]
        self._source = source = random.Random()  # of the seeds that would otherwise come from the system
        self._seed_python = random.seed
        real_seed = random.Random.seed

        def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            caller = sys._getframe(1)
            if caller.f_globals is vars(random):
                caller = sys._getframe(2)
            # tempfile's names must stay different from one process to the next.
            real_seed(generator, source.getrandbits(64) if a is None and is_users_frame(caller) else a, version)

        random.Random.seed = seed  # type: ignore[method-assign, assignment]
        ImportWatcher(lambda name: name == "numpy.random", self._importing_numpy)
        self._apply()

    def before_test(self, test_id: str) -> None:
        self._seed = next(self._coming, self._seed)
        self._apply()

    def _apply(self) -> None:
        self._source.seed(self._seed)
        self._seed_python(self._seed)
        self._seed_numpy()

    @contextlib.contextmanager
    def _importing_numpy(self, name: str) -> Iterator[None]:
        yield
        self._seed_numpy()

    def _seed_numpy(self) -> None:
        if generators := sys.modules.get("numpy.random.bit_generator"):
            vars(generators)["randbits"] = self._source.getrandbits  # where `default_rng()` gets its entropy
            sys.modules["numpy.random"].seed(self._seed)
