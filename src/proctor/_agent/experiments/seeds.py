"""`--pin-seed`: seeds `random` and numpy at the start and before each test, and the generators made without a seed.

Once the user's code has seeded `random` or numpy itself, that one is left as it is.
"""

from __future__ import annotations

import contextlib
import functools
import random
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .base import Context, ImportWatcher, Listener, is_users_frame


def start(seeds: list[int], context: Context) -> Listener:
    """With several seeds each test takes the next, so that one process can try many on one test."""
    return _Seeding(seeds)


class _Seeding(Listener):
    def __init__(self, seeds: list[int]) -> None:
        self._coming, self._seed = iter(seeds), seeds[0]
        self._source = source = random.Random()  # of the seeds that would otherwise come from the system
        self._seeders: dict[str, Callable[[int], object]] = {}  # by module
        self._has_numpy = False
        self._take_over(random)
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
        if "numpy.random" in sys.modules and not self._has_numpy:
            self._take_over_numpy()
        for seed in self._seeders.values():
            seed(self._seed)

    def _take_over(self, module: ModuleType) -> None:
        real_seed = self._seeders[module.__name__] = module.seed

        @functools.wraps(real_seed)
        def seed(*args: Any, **options: Any) -> None:
            if all(each is None for each in (*args[:1], *options.values())):
                real_seed(self._source.getrandbits(32))
            else:
                self._seeders.pop(module.__name__, None)
                real_seed(*args, **options)

        vars(module)["seed"] = seed

    @contextlib.contextmanager
    def _importing_numpy(self, name: str) -> Iterator[None]:
        yield
        self._take_over_numpy()

    def _take_over_numpy(self) -> None:
        if generators := sys.modules.get("numpy.random.bit_generator"):
            vars(generators)["randbits"] = self._source.getrandbits  # where `default_rng()` gets its entropy
            sys.modules["numpy.random"].seed(self._seed)
            self._take_over(sys.modules["numpy.random"])
            self._has_numpy = True
