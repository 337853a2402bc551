"""Groups tests into the batches in which they are handed out."""

from collections import deque
from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from proctor._schedule.catalog import Test
from proctor._schedule.selection import group_key
from proctor._store.durations import SLOW_TEST

Kind = tuple[int, int | None]  # what a worker needs in order to take a batch: so many GPUs, and perhaps this slot


class Batch(Struct, eq=False):
    tests: deque[Test] = field(default_factory=deque)
    divisible: bool = False  # several workers may share it
    fresh: bool = False  # it gets a new process, which runs nothing else
    retry: bool = False
    gpus: int = 0
    slot: int | None = None  # the one that must run it
    takers: int = 0  # workers that are taking tests from it

    @property
    def kind(self) -> Kind:
        return self.gpus, self.slot


def retry_batch(test: Test) -> Batch:
    return Batch(deque([test]), fresh=True, retry=True, gpus=test.gpus)


def isolated_batches(tests: Sequence[Test], each_test: bool) -> list[Batch]:
    """One for each module, or each test. Tests that need other devices than their module's are set apart."""
    batches: dict[object, Batch] = {}
    for test in tests:
        key = test if each_test or test.options.isolate else (test.module, test.gpus)
        batches.setdefault(key, Batch(fresh=True, gpus=test.gpus)).tests.append(test)
    return list(batches.values())


def serial_batches(tests: Sequence[Test]) -> list[Batch]:
    """One for all tests that can share a process."""
    batches: dict[object, Batch] = {}
    for test in tests:
        fresh = bool(test.options.isolate)
        if (key := test if fresh else test.gpus) not in batches:
            batches[key] = Batch(fresh=fresh, gpus=test.gpus)
        batches[key].tests.append(test)
    return list(batches.values())


def shared_batches(
    tests: Sequence[Test], dist: str, lanes: Sequence[int], places: Mapping[str, int], durations: Mapping[str, float]
) -> list[Batch]:
    """For workers that run one batch after another. With `durations`, the longest come first."""
    if dist in ("load", "loadgroup") and any(test.collected.shares == "suite" for test in tests):
        durations = {}  # another order would build a package's or a parametrised session's fixtures more often
    batches: dict[object, Batch] = {}
    stretch, module = 0, None  # a stretch is an unbroken run of one module's tests
    for index, test in enumerate(tests):
        stretch, module = stretch + (test.module != module), test.module
        slot = lanes[index] if lanes and not test.gpus else None
        key, divisible = _placement(test, stretch, dist, places, durations) if slot is None else ("lane", False)
        if test.options.isolate:
            batches[test] = Batch(deque([test]), fresh=True, gpus=test.gpus)
            continue
        if (batch := batches.get((key, test.gpus, slot))) is None:
            batch = batches[key, test.gpus, slot] = Batch(divisible=divisible, gpus=test.gpus, slot=slot)
        batch.tests.append(test)
    return sorted(batches.values(), key=lambda batch: _urgency(batch, durations))


def _placement(
    test: Test, stretch: int, dist: str, places: Mapping[str, int], durations: Mapping[str, float]
) -> tuple[object, bool]:
    """The key of a test's batch, and whether that batch is divisible."""
    if (group := group_key(test.collected, dist)) is not None:
        return ("group", group), False
    if test.options.alone:
        return "alone", False
    if test.locks:  # where only one may run at a time, one worker runs them in turn and no other waits
        return ("lock", test.locks[0]), places.get(test.locks[0], 1) > 1
    if not test.collected.shares and durations.get(test.id, 0) >= SLOW_TEST:
        return test, False
    return stretch, True


def _urgency(batch: Batch, durations: Mapping[str, float]) -> tuple[bool, float]:
    """Lower goes first. Tests that run alone go last, when nobody has to wait for them."""
    if all(test.options.alone for test in batch.tests):
        return True, 0.0
    if not durations and batch.divisible:
        return False, 0.0
    known = [durations.get(test.id, 0.0) for test in batch.tests]
    if batch.divisible:  # it needs no head start, but for its longest test
        return False, -max(known)
    modules = {test.module for test in batch.tests}
    whole_module = durations.get(batch.tests[0].module, 0.0) if len(known) > 1 and len(modules) == 1 else 0.0
    takes_turns = any(test.locks or test.collected.group for test in batch.tests)
    return False, -max(sum(known), whole_module, 0.001 * takes_turns)
