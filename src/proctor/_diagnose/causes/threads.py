"""`threads`: a race that shows when Python switches between threads far more often than its usual 5 ms."""

import random
from collections.abc import Iterable

from proctor._config.options import Layer
from proctor._diagnose.causes.base import Cause, Clues, Probe
from proctor._diagnose.setup import Condition
from proctor._model.text import plural


def _switching(microseconds: int) -> Condition:
    words = f"with threads switching every {plural(microseconds, 'microsecond')}"
    return Condition("threads", words, {"switch_interval": microseconds})


class Threads(Cause):
    name = "threads"
    varied = "quicker switches between threads"
    caveat = "The switches bring out a race between its threads; the lines that race have not been located."
    by_timing = True

    def conditions_in(self, options: Layer) -> Iterable[Condition]:
        return [_switching(options["switch_interval"])] if options.get("switch_interval") else []

    def for_a_suite(self, cpus: int, draw: random.Random) -> Iterable[Condition]:
        return [_switching(1)]

    def to_fail(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes([_switching(1)], tries=5) if clues.uses("threads") else ()

    def to_fail_rarely(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes([_switching(1)], tries=20) if clues.uses("threads") else ()

    def to_pass(self, clues: Clues) -> Iterable[Probe]:
        """With so long an interval, a thread runs until it waits for something."""
        return clues.probes([_switching(1_000_000)]) if clues.uses("threads") else ()
