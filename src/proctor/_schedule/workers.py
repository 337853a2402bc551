"""What the scheduler remembers of each process."""

from typing import Literal

from msgspec import Struct

from proctor._schedule.catalog import Positions
from proctor._schedule.decisions import Assignment
from proctor._schedule.queue import Holding

AHEAD = 0.05  # seconds' worth of quick tests that a worker holds, so that it need not ask for each
_RUNNER_OVERHEAD = 0.0003  # seconds a test


class Worker(Struct, eq=False):
    number: int
    slot: int
    assignment: Assignment
    holding: Holding
    # waiting: it has asked for tests, and got none yet. released: it has been told that no more will come.
    state: Literal["starting", "collecting", "working", "waiting", "released"] = "starting"
    positions: Positions = range(0)
    collected: int = 0  # tests in its own collection
    collecting: str | None = None  # the module that it was told to collect, if no process has done so before
    in_teardown: bool = False  # it has asked within a test's teardown, and will pick the next test as soon as it can
    needs_hint: bool = False  # that teardown waits for an answer
    recalled: bool = False  # it has not answered the last recall
    has_successor: bool = False  # it is a serial lead, and has been told that another follows
    finished: int = 0
    pace: float | None = None  # seconds a test, lately

    def time_test(self, seconds: float) -> None:
        """A slow test counts at once, and quick ones only gradually."""
        seconds = max(seconds, 0.0) + _RUNNER_OVERHEAD
        self.pace = seconds if self.pace is None else max(seconds, 0.8 * self.pace + 0.2 * seconds)
        self.finished += 1

    @property
    def is_well_supplied(self) -> bool:
        """Whether it can do without an answer for a few milliseconds."""
        held = len(self.holding.tests)
        return self.pace is not None and held > 8 and held * self.pace > AHEAD / 3
