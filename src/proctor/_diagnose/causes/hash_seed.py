"""`hash-seed`: the test depends on the order of a set, which changes with PYTHONHASHSEED."""

import random
from collections.abc import Iterable

from proctor._diagnose.causes.base import Cause, Clues, Probe
from proctor._diagnose.setup import Condition

_FIRST, _MORE = 5, 11  # one order of a set of three escapes sixteen seeds one time in eighteen
_NAME = "alone, with other hash seeds"


def new_hash_seed(draw: random.Random) -> str:
    return str(draw.randrange(1, 2**32))


def _seeds(count: int, draw: random.Random) -> list[Condition]:
    seeds = (new_hash_seed(draw) for _ in range(count))
    return [Condition("hash-seed", f"with hash seed {seed}", {"env": {"PYTHONHASHSEED": seed}}) for seed in seeds]


class HashSeed(Cause):
    name = "hash-seed"
    varied = "other hash seeds"

    def for_a_suite(self, cpus: int, draw: random.Random) -> Iterable[Condition]:
        return _seeds(3, draw)

    def to_fail(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes(_seeds(_FIRST, clues.draw), _NAME)

    def to_fail_rarely(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes(_seeds(_MORE, clues.draw), _NAME)

    def to_pass(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes(_seeds(_FIRST + _MORE, clues.draw), _NAME)
