"""The tests that no worker holds yet, and which of them a worker may take."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct, field

from proctor._schedule.batches import Batch, Kind
from proctor._schedule.catalog import Test


class Holding(Struct, eq=False):
    """What one worker process has been given."""

    kinds: tuple[Kind, ...] = ()  # of the shared batches that it may take
    batch: Batch | None = None
    tests: deque[Test] = field(default_factory=deque)  # those that it has not finished, the running one first
    latest: int = -1  # the number of the last test that it finished
    modules: set[str] | None = None  # those that it has collected, if it collects on demand


class Locks:
    """A test has its locks from when a worker is given it until that worker has finished it or given it back."""

    def __init__(self, places: Mapping[str, int]) -> None:
        self._places = places
        self._held: Counter[str] = Counter()
        self._tests = 0
        self._alone = 0
        self._next_alone: Holding | None = None  # the worker that waits for all others to finish their tests

    def allow(self, holding: Holding, test: Test, starts_now: bool) -> bool:
        """A test with a lock is given only to a worker that can start it at once, so that no lock lies idle."""
        if self._next_alone not in (None, holding):
            return False
        if self._alone and self._alone > sum(map(_is_alone, holding.tests)):
            return False
        if not (test.locks or test.options.alone):
            return True
        if not starts_now:
            return False
        own = Counter(lock for each in holding.tests for lock in each.locks)  # its last test may be tearing down
        if test.options.alone:
            self._next_alone = holding if self._tests > len(holding.tests) else None
            return self._next_alone is None
        return all(self._held[lock] - own[lock] < self._places.get(lock, 1) for lock in test.locks)

    def take(self, test: Test, count: int = 1) -> None:
        self._tests += count
        self._alone += count * _is_alone(test)
        for lock in test.locks:
            self._held[lock] += count

    def release(self, test: Test) -> None:
        self.take(test, -1)

    def stop_waiting(self, holding: Holding) -> None:
        if self._next_alone is holding:
            self._next_alone = None


def _is_alone(test: Test) -> bool:
    return bool(test.options.alone)


class Queue:
    def __init__(self, places: Mapping[str, int], slots: int) -> None:
        self.in_order = False  # no worker may run a test after a later one
        self.modules: deque[str] = deque()  # that no process has collected yet
        self._slots = slots
        self._locks = Locks(places)
        self._fresh: dict[int, deque[Batch]] = defaultdict(deque)  # by the number of GPUs
        self._untouched: dict[Kind, deque[Batch]] = defaultdict(deque)
        self._begun: list[Batch] = []  # divisible ones

    def add(self, batches: Iterable[Batch], first: bool = False) -> None:
        batches = [batch for batch in batches if batch.tests]
        for batch in batches[::-1] if first else batches:
            waiting = self._fresh[batch.gpus] if batch.fresh else self._untouched[batch.kind]
            (waiting.appendleft if first else waiting.append)(batch)

    def __len__(self) -> int:
        """How many batches nobody has begun."""
        return sum(map(len, [*self._fresh.values(), *self._untouched.values()]))

    # For starting a process.

    def next_fresh(self) -> list[Batch]:
        """The first batch that needs a fresh process, for each number of GPUs: none first, then the most."""
        return [self._fresh[gpus][0] for gpus in sorted(self._fresh, key=_gpu_order) if self._fresh[gpus]]

    def take_fresh(self, batch: Batch) -> None:
        self._fresh[batch.gpus].remove(batch)

    def workers_wanted(self, running: Sequence[Holding]) -> Counter[Kind]:
        """How many more workers each kind of shared batch could keep busy."""
        wanted: Counter[Kind] = Counter()
        for batch in (*self._begun, *(batch for waiting in self._untouched.values() for batch in waiting)):
            if batch.tests and not (self.in_order and any(self._may_take(holding, batch) for holding in running)):
                wanted[batch.kind] += len(batch.tests) if batch.divisible else 1
        return wanted

    # For a running process.

    def peek(self, holding: Holding, within: set[str] | None = None) -> Test | None:
        """The worker's next test. It moves on to another batch if need be: with `within`, to one of those modules."""
        batch = holding.batch
        if not (batch and batch.tests and self._is_in_order(holding, batch)):
            if (batch := self._next_batch(holding, within)) is None:
                return None
            self._leave_batch(holding)
            holding.batch = batch
            batch.takers += 1
        return batch.tests[0]

    def _is_in_order(self, holding: Holding, batch: Batch) -> bool:
        latest = holding.tests[-1].number if holding.tests else holding.latest
        return not self.in_order or not holding.kinds or batch.tests[0].number > latest

    def _may_take(self, holding: Holding, batch: Batch, within: set[str] | None = None) -> bool:
        if not batch.tests or batch.kind not in holding.kinds:
            return False
        return self._is_in_order(holding, batch) and (within is None or batch.tests[0].module in within)

    def _next_batch(self, holding: Holding, within: set[str] | None) -> Batch | None:
        """One that nobody has begun, so that a module's fixtures are built once; else the one most worth sharing."""
        self._begun = [batch for batch in self._begun if batch.tests or batch.takers]
        begun = [batch for batch in self._begun if self._may_take(holding, batch, within)]
        waiting = (batch for kind in holding.kinds for batch in self._untouched[kind])
        untouched = next((batch for batch in waiting if self._may_take(holding, batch, within)), None)
        if self.in_order:  # a worker that went ahead could never come back to help
            chosen = min(filter(None, [*begun, untouched]), key=lambda batch: batch.tests[0].number, default=None)
        elif untouched and not (begun and untouched.tests[0].options.alone):
            chosen = untouched
        else:
            chosen = max(begun, key=lambda batch: len(batch.tests) / (batch.takers + 1), default=None)
        if chosen and chosen is untouched:
            self._untouched[chosen.kind].remove(chosen)
            self._begun += [chosen] * chosen.divisible
        return chosen

    def fair_share(self, batch: Batch) -> int:
        """How many tests one worker may take at once. Near the end, others will want a part."""
        left = len(batch.tests)
        if not batch.divisible or (len(self._untouched[batch.kind]) >= self._slots and not self.in_order):
            return left
        return max(left // (2 * self._slots), left > self._slots)

    def give(self, holding: Holding, starts_now: bool) -> Test | None:
        """Move the next test of the worker's batch to the worker, unless a lock is in the way."""
        batch = holding.batch
        if not (batch and batch.tests and self._is_in_order(holding, batch)):
            return None
        if self._slots > 1 and not self._locks.allow(holding, batch.tests[0], starts_now):
            return None
        test = batch.tests.popleft()
        self._locks.take(test)
        holding.tests.append(test)
        return test

    def finish(self, holding: Holding, test: Test) -> None:
        holding.tests.remove(test)
        holding.latest = test.number
        self._locks.release(test)

    def take_back(self, holding: Holding, tests: Sequence[Test]) -> None:
        """Tests that the worker was given and has not begun."""
        for test in tests[::-1]:
            assert holding.batch
            holding.tests.remove(test)
            holding.batch.tests.appendleft(test)
            self._locks.release(test)

    def stop_waiting(self, holding: Holding) -> None:
        """The worker no longer waits for the test that `peek` last gave it."""
        self._locks.stop_waiting(holding)

    def leave(self, holding: Holding) -> None:
        """The process is gone. What it still held, and the rest of a batch that was its alone, go to another."""
        self.take_back(holding, list(holding.tests))
        self._locks.stop_waiting(holding)
        self._leave_batch(holding)

    def _leave_batch(self, holding: Holding) -> None:
        if batch := holding.batch:
            batch.takers -= 1
            if not batch.divisible:
                self.add([batch], first=True)


def _gpu_order(gpus: int) -> tuple[bool, int]:
    return gpus > 0, -gpus
