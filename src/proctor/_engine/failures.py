"""Decides what follows from a bad attempt: its verdict stands, it is retried, or the suite's own hook is asked."""

from collections import Counter
from collections.abc import Collection

from proctor._model import verdicts
from proctor._model.settings import RETRY_CAUSES
from proctor._model.summary import BAD
from proctor._schedule.catalog import Test
from proctor._schedule.scheduler import Outcome
from proctor._worker.events import TestEnded

_MOST_REQUEUES = 20  # of one test by `pytest_handlecrashitem`, since every run must end


def is_bad(ended: TestEnded) -> bool:
    attempts = ended.attempts
    return attempts[-1].verdict in BAD or (len(attempts) > 1 and verdicts.verdict_of(attempts) in BAD)


def has_died(ended: TestEnded) -> bool:
    """Whether the test's process ended in it."""
    return ended.missing is not None and ended.missing.verdict is not None


class Failures:
    def __init__(self, retry_on: Collection[str]) -> None:
        self.undecided: dict[int, Test] = {}  # by number: the crashed tests about which the lead is being asked
        self._retry_on = retry_on
        self._deaths: Counter[str] = Counter()  # by test id

    def judge(self, ended: TestEnded, may_retry: bool, lead_decides: bool) -> Outcome:
        """A live agent has decided on the retry already, since it had to keep the failure from the runner."""
        test, died = ended.test, has_died(ended)
        self._deaths[test.id] += died
        is_due = ended.retry or (died and RETRY_CAUSES.get(ended.attempts[-1].verdict) in self._retry_on)
        if is_due and may_retry:
            return "retry"
        if died and lead_decides and self._deaths[test.id] <= _MOST_REQUEUES:
            self.undecided[test.number] = test
            return "undecided"
        return "bad"

    def has_died_twice(self, test: Test) -> bool:
        return self._deaths[test.id] > 1
