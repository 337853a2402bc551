"""`repeat`: the test fails the second time that it runs in one process."""

from collections.abc import Iterator
from dataclasses import replace

from proctor._diagnose.causes.base import Cause, Clues, Probe


class Repeat(Cause):
    name = "repeat"
    varied = "a second time in one process"

    def to_fail(self, clues: Clues) -> Iterator[Probe]:
        yield Probe(replace(clues.start, before=(clues.puzzle.target,)), "twice in one process")
