"""Keeps running workers supplied: how many tests each gets at once, and what it is told while it must wait."""

from collections import Counter
from collections.abc import Collection, Iterator

from proctor._schedule.batches import retry_batch
from proctor._schedule.catalog import Test
from proctor._schedule.decisions import (
    CollectModule,
    Decision,
    GiveHint,
    GiveTests,
    RecallTests,
    SkipTest,
)
from proctor._schedule.queue import Queue
from proctor._schedule.workers import AHEAD, Worker

_MOST_AHEAD = 128
_SLOW = 0.2  # seconds a test, from which asking for each costs nothing worth saving


class Supply:
    def __init__(self, queue: Queue, retries: int) -> None:
        self._queue = queue
        self._retries = retries
        self._retried: Counter[Test] = Counter()

    def may_retry(self, test: Test) -> bool:
        allowed = self._retries if test.options.retries is None else test.options.retries
        return allowed > 0 and allowed > self._retried[test]

    def retry(self, test: Test) -> None:
        """The one way in which a test comes to run again."""
        self._retried[test] += 1
        self._queue.add([retry_batch(test)], first=True)

    def give_all(self, worker: Worker) -> Iterator[Decision]:
        """A serial lead gets its whole batch at once, and runs it as pytest runs any session."""
        tests: list[Test] = []
        if self._queue.peek(worker.holding):
            while test := self._queue.give(worker.holding, starts_now=True):
                if test.place in worker.positions:
                    tests.append(test)
                else:
                    self._queue.finish(worker.holding, test)
                    yield SkipTest(test, None)
        yield self._give(worker, tests, last=True)

    def give_none(self, worker: Worker) -> Decision:
        return self._give(worker, [], last=True)

    def answer(self, worker: Worker, others: Collection[Worker]) -> Iterator[Decision]:
        """Give a waiting worker tests, a module to collect, or leave to finish. Failing that, it goes on waiting."""
        queue, holding = self._queue, worker.holding
        while worker.state == "waiting":
            test = queue.peek(holding, holding.modules)
            if test is None and holding.modules is not None and queue.modules:
                worker.collecting = queue.modules.popleft()
                yield self._collect(worker, worker.collecting)
            elif (test := test or queue.peek(holding)) is None:
                yield from self._look_to_others(worker, others)
                return
            elif holding.modules is not None and test.module not in holding.modules:
                yield self._collect(worker, test.module)
            elif test.place not in worker.positions:
                assert holding.batch
                queue.stop_waiting(holding)
                yield SkipTest(holding.batch.tests.popleft(), None)
            else:
                yield from self._deal(worker, asked=True) or self._hint(worker, test)
                return

    def top_up(self, worker: Worker) -> list[Decision]:
        """After a test, so that the worker's queue does not run dry."""
        busy = worker.state == "working" and worker.holding.tests and not worker.recalled
        return self._deal(worker, asked=False) if busy else []

    def release(self, worker: Worker) -> Decision:
        worker.state = "released"
        self._queue.stop_waiting(worker.holding)
        return RecallTests(worker.number, last=True)

    def _deal(self, worker: Worker, asked: bool) -> list[Decision]:
        queue, holding, batch = self._queue, worker.holding, worker.holding.batch
        assert batch
        if not batch.divisible:
            ahead = _MOST_AHEAD
        elif worker.pace is None or worker.pace >= _SLOW:
            ahead = 0
        else:
            ahead = max(1, min(_MOST_AHEAD, int(AHEAD / worker.pace)))
        queued = 0 if asked else len(holding.tests)
        if queued > ahead // 2:
            return []
        count = max(int(asked), min(ahead - queued, queue.fair_share(batch)))
        tests: list[Test] = []
        while len(tests) < count and batch.tests and batch.tests[0].place in worker.positions:
            if (test := queue.give(holding, starts_now=asked and not tests)) is None:
                break
            tests.append(test)
        return [self._give(worker, tests, last=batch.fresh and not batch.tests)] if tests else []

    def _give(self, worker: Worker, tests: list[Test], last: bool) -> Decision:
        worker.state = "released" if last else "working"
        retryable = [test.number for test in tests if self.may_retry(test)]
        return GiveTests(worker.number, tests, [worker.positions[test.place] for test in tests], retryable, last)

    def _collect(self, worker: Worker, module: str) -> Decision:
        assert worker.holding.modules is not None
        worker.state = "collecting"
        worker.holding.modules.add(module)
        return CollectModule(worker.number, module)

    def _hint(self, worker: Worker, test: Test | None) -> list[Decision]:
        """A teardown must not wait, as others may be waiting for that test's locks."""
        if not worker.needs_hint:
            return []
        worker.needs_hint = False
        position = worker.positions[test.place] if test and test.place in worker.positions else None
        return [GiveHint(worker.number, position)]

    def _look_to_others(self, worker: Worker, others: Collection[Worker]) -> Iterator[Decision]:
        """The queue has nothing for it. Tests that wait behind another worker's slow one are recalled."""
        if busy := [each for each in others if self._could_help(worker, each)]:
            longest = max(busy, key=lambda each: len(each.holding.tests))
            if not longest.recalled:
                longest.recalled = True
                yield RecallTests(longest.number, last=False)
            yield from self._hint(worker, longest.holding.tests[-1])
        elif worker.holding.modules is not None and any(each.collecting for each in others):
            yield from self._hint(worker, None)
        else:
            yield self.release(worker)

    def _could_help(self, worker: Worker, other: Worker) -> bool:
        batch, tests = other.holding.batch, other.holding.tests
        if other.state != "working" or other.in_teardown or len(tests) < 2 or not batch or not batch.divisible:
            return False
        latest = worker.holding.tests[-1].number if worker.holding.tests else worker.holding.latest
        return batch.kind in worker.holding.kinds and (not self._queue.in_order or tests[1].number > latest)
