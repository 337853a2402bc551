"""`load`: the test fails beside busy processes."""

import random
from collections.abc import Iterable, Iterator

from proctor._config.options import Layer
from proctor._diagnose.causes.base import Cause, Clues, Probe
from proctor._diagnose.causes.cpus import RACE_NOT_LOCATED, on_cpus
from proctor._diagnose.setup import Condition
from proctor._model.text import plural

_FOR_EACH_CPU = 4
_MOST = 256


def _busy(count: int) -> Condition:
    count = min(count, _MOST)
    return Condition("load", f"with {plural(count, 'busy process', 'busy processes')}", {"load": count})


class Load(Cause):
    name = "load"
    varied = "load"
    caveat = RACE_NOT_LOCATED
    by_timing = True

    def conditions_in(self, options: Layer) -> Iterable[Condition]:
        return [_busy(options["load"])] if options.get("load") else []

    def for_a_suite(self, cpus: int, draw: random.Random) -> Iterable[Condition]:
        return [_busy(2 * cpus)]

    def to_fail(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes([_busy(_FOR_EACH_CPU * clues.runner.cpus)], tries=3)

    def to_fail_rarely(self, clues: Clues) -> Iterator[Probe]:
        if clues.runner.cpus > 1 and clues.runner.can_limit_cpus:
            yield Probe(clues.start.plus(on_cpus(1), _busy(_FOR_EACH_CPU)), tries=3)
