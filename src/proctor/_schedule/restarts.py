"""Who is to blame for a death outside a test, and when to stop trying."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from proctor._schedule.catalog import Test
from proctor._schedule.decisions import Assignment, BlameTest, FailedStart, FatalImport

_MOST_FAILED_STARTS = 5  # in a row, after which a slot is given up; a timeout counts twice
_FIRST_BACKOFF = 0.1  # seconds before the second start; it doubles


class Exit(Struct, frozen=True):
    """How a process ended, as far as scheduling cares."""

    how: Literal["clean", "stopped", "crashed", "killed", "timeout"]  # stopped: by proctor; killed: by SIGKILL
    during: Literal["startup", "collect", "test", "between tests", "shutdown"]
    module: str | None = None  # that it was importing

    @property
    def died(self) -> bool:
        return self.how not in ("clean", "stopped")


class RestartPolicy:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._failed_starts: Counter[int] = Counter()  # by slot
        self._import_deaths: Counter[str] = Counter()  # in a row, by module
        self._deaths_before: Counter[Test] = Counter()

    def is_given_up(self, slot: int) -> bool:
        return self._failed_starts[slot] >= _MOST_FAILED_STARTS

    def backoff(self, slot: int) -> float:
        """Seconds to wait before the slot's next start; 0 unless its last one failed."""
        return _FIRST_BACKOFF * 2.0 ** (self._failed_starts[slot] - 1) if self._failed_starts[slot] else 0.0

    def on_progress(self, slot: int) -> None:
        """A process in this slot has got somewhere."""
        self._failed_starts.pop(slot, None)

    def on_imported(self, modules: tuple[str, ...] | None) -> None:
        for module in modules or list(self._import_deaths):
            self._import_deaths.pop(module, None)

    def on_failed_start(self, slot: int, exit: Exit) -> FailedStart:
        self._failed_starts[slot] += 2 if exit.how == "timeout" else 1
        return FailedStart(self._failed_starts[slot], self.is_given_up(slot))

    def on_death_in_import(
        self, slot: int, exit: Exit, module: str, assignment: Assignment
    ) -> FatalImport | FailedStart:
        """One death may have come from outside, and giving up at once would cost the run a whole module."""
        wanted = assignment.modules[0] if assignment.modules else module  # it may have died in a folder on the way
        self._import_deaths[wanted] += 1
        deaths = self._import_deaths[wanted]
        if deaths > _MOST_FAILED_STARTS + self._slots:  # leaving the module out has not helped
            return self.on_failed_start(slot, exit)
        others_import_it = assignment.purpose == "batch" or (assignment.purpose == "suite" and self._slots > 1)
        doubtful = exit.how == "killed" or (exit.how == "crashed" and others_import_it)
        return FatalImport(module, given_up=deaths > 1 or not doubtful)

    def on_death_before(self, test: Test) -> BlameTest | None:
        """A new process died just before its first test. Once may be chance."""
        self._deaths_before[test] += 1
        return BlameTest(test) if self._deaths_before[test] > 1 else None
