"""`parallel`: the test fails while certain others run in other workers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from proctor._diagnose.causes.base import Cause, Clues, Probe
from proctor._diagnose.causes.order import Order

_WORKERS = 3  # beside the target's own
_FEW_TESTS = 40
_LEAD_IN = 20  # quick tests before the target, so that the other workers have begun by the time it does
_WORTH_A_LEAD_IN = 0.05  # seconds that another worker's test takes


class Parallel(Cause):
    name = "parallel"
    varied = "running beside other tests"
    caveat = Order.caveat
    by_timing = True

    def to_fail(self, clues: Clues) -> Iterator[Probe]:
        known = clues.puzzle.known
        if known.failure and known.beside:
            yield from _beside(clues, "beside those that overlapped it", known.overlapping[:_WORKERS], 2)
            whole = replace(clues.start, before=known.orders[0], beside=known.beside, imports=None)
            yield Probe(whole, "with each worker's recorded order", 2)
        yield from _slowest(clues, tries=1, batches=1)

    def to_fail_rarely(self, clues: Clues) -> Iterator[Probe]:
        return _slowest(clues, tries=3, batches=_FEW_TESTS // _WORKERS)


def _slowest_first(clues: Clues) -> list[str]:
    return sorted(clues.other_tests(), key=clues.runner.duration_of, reverse=True)


def _slowest(clues: Clues, tries: int, batches: int) -> Iterator[Probe]:
    """Only a test that holds something for a while gets in another's way."""
    tests = _slowest_first(clues)
    yield from _beside(clues, "beside the slowest other test", tests[:1], tries)
    if len(rest := tests[1:_FEW_TESTS]) > 1:
        yield Probe(replace(clues.start, beside=(tuple(rest),)), "beside a worker with the rest", tries)
    for start in range(1, 1 + batches * _WORKERS, _WORKERS):
        yield from _beside(clues, "beside other tests", tests[start : start + _WORKERS], 1)


def _beside(clues: Clues, name: str, tests: Sequence[str], tries: int) -> Iterator[Probe]:
    if not tests:
        return
    setup, duration_of = replace(clues.start, beside=tuple((test,) for test in tests)), clues.runner.duration_of
    longest = max(map(duration_of, tests))
    allowance, lead_in = longest / 2 if longest > _WORTH_A_LEAD_IN else 0.0, []
    for test in _slowest_first(clues)[: -_LEAD_IN - 1 : -1]:
        if test not in tests and (allowance := allowance - duration_of(test)) > 0:
            lead_in.append(test)
    if lead_in:
        yield Probe(replace(setup, before=tuple(lead_in)), name, tries)
    yield Probe(setup, name, tries)
