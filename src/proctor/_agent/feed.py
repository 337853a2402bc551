"""A worker's queue of tests, which the supervisor fills, and may take back."""

from __future__ import annotations

from collections import deque

from .watch import Watch


class Feed:
    """The next test is chosen late, at the running one's teardown, so that none waits behind a slow one."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._link = watch.link
        self._queue: deque[int] = deque()
        self._chosen: int | None = None
        self._hint: int | None = None
        self._stopped = False

    def likely_next(self) -> int | None:
        return self._queue[0] if self._queue else self._hint

    @property
    def ends_here(self) -> bool:
        return self._stopped and not self._queue

    def choose_next(self) -> int | None:
        """The test whose fixtures a teardown should keep; None if there will be no other.

        Call it only after the teardown has been announced: until then the supervisor may take the queue back unasked.
        """
        if self._chosen is None:
            self._hint = None
            self._fill(until_hint=True)
            self._chosen = self._queue.popleft() if self._queue else None
        return self._hint if self._chosen is None else self._chosen

    def must_wait(self) -> bool:
        """Choose the next test, as `choose_next` does, and say whether it is held up by others."""
        return self.choose_next() is not None and self._chosen is None

    def take(self) -> int | None:
        """The test to run now; None when the work is done."""
        if self._chosen is None:
            self._fill(until_hint=False)
            return self._queue.popleft() if self._queue else None
        test, self._chosen = self._chosen, None
        return test

    def _fill(self, until_hint: bool) -> None:
        self._absorb(wait=False)
        while not (self._queue or self._stopped or (until_hint and self._hint is not None)):
            self._link.send("ask")
            self._absorb(wait=True)

    def _absorb(self, wait: bool) -> None:
        for message in self._link.arrived(wait):
            match message:
                case ("run", tests, may_retry, last):
                    self._queue += tests
                    self._watch.may_retry.difference_update(tests)
                    self._watch.may_retry.update(may_retry)
                    self._stopped = self._stopped or last
                case ("hint", test):
                    self._hint = test
                case ("revoke", stop):
                    self._link.send("returned", list(self._queue))
                    self._queue.clear()
                    if stop:
                        self._stopped, self._hint = True, None
