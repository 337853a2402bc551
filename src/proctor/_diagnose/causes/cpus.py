"""`cpus`: the test fails on fewer CPUs."""

import random
from collections.abc import Iterable

from proctor._config.options import Layer
from proctor._diagnose.causes.base import Cause, Clues, Probe
from proctor._diagnose.setup import Condition
from proctor._model.text import plural

RACE_NOT_LOCATED = "The condition brings the failure out; the race or the time limit behind it has not been located."


def on_cpus(cpus: int | tuple[int, ...]) -> Condition:
    return Condition("cpus", f"on {plural(cpus if isinstance(cpus, int) else len(cpus), 'CPU')}", {"cpus": cpus})


def _fewer_than(cpus: int) -> list[Condition]:
    return [on_cpus(count) for count in (1, 2) if count < cpus]


def _fewer(clues: Clues) -> list[Condition]:
    return _fewer_than(clues.runner.cpus) if clues.runner.can_limit_cpus else []


class Cpus(Cause):
    name = "cpus"
    varied = "fewer CPUs"
    caveat = RACE_NOT_LOCATED
    by_timing = True

    def conditions_in(self, options: Layer) -> Iterable[Condition]:
        return [on_cpus(options["cpus"])] if options.get("cpus") else []

    def for_a_suite(self, cpus: int, draw: random.Random) -> Iterable[Condition]:
        return _fewer_than(cpus)[:1]

    def to_fail(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes(_fewer(clues), tries=5)

    def to_fail_rarely(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes(_fewer(clues), tries=10)

    def to_pass(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes(_fewer(clues))
