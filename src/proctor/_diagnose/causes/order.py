"""`order` and `needs`: tests that run earlier in its process, or their modules' imports, decide the verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from proctor._diagnose.causes.base import Cause, Clues, Probe

_SHUFFLES = 8
_FEW_TESTS = 40


class Order(Cause):
    name = "order"
    varied = "other orders"
    caveat = "Other tests may have the same effect; the search stops at the first set that is enough."

    def to_fail(self, clues: Clues) -> Iterator[Probe]:
        yield from _known_orders(clues, tries=2)
        yield from _orders(clues)

    def to_fail_rarely(self, clues: Clues) -> Iterator[Probe]:
        yield from (replace(probe, tries=3) for probe in _orders(clues))
        others = clues.other_tests()
        for _ in range(_SHUFFLES if len(others) > 2 else 0):
            yield _after_all_imports(clues, "after the others, shuffled", clues.draw.sample(others, len(others)))
        yield from _pairs(clues)

    def to_pass(self, clues: Clues) -> Iterator[Probe]:
        yield from _known_orders(clues, tries=1)
        yield from _orders(clues)
        if len(clues.puzzle.tests) <= _FEW_TESTS:
            yield from _pairs(clues)


def _after(clues: Clues, name: str, tests: Sequence[str], in_turn: bool = False) -> Probe:
    return Probe(replace(clues.start, before=tuple(tests), imports_in_turn=in_turn), name)


def _after_all_imports(clues: Clues, name: str, tests: Sequence[str], tries: int = 1) -> Probe:
    return Probe(replace(clues.start, before=tuple(tests), imports=None), name, tries)


def _known_orders(clues: Clues, tries: int) -> Iterator[Probe]:
    for culprits in clues.puzzle.known.likely_culprits:
        yield _after(clues, "after a likely culprit", culprits)
    for order in clues.puzzle.known.orders:
        yield _after_all_imports(clues, "in the recorded order", order, tries)


def _orders(clues: Clues) -> Iterator[Probe]:
    tests, target, module_of = clues.puzzle.tests, clues.puzzle.target, clues.runner.module_of
    yield _after_all_imports(clues, "in the default order", tests[: tests.index(target)])
    yield _after_all_imports(clues, "after all the others", clues.other_tests())
    yield _after_all_imports(clues, "after all the others, reversed", clues.other_tests()[::-1])
    if same_module := [test for test in clues.other_tests() if module_of(test) == module_of(target)]:
        # Its own class comes last, or that class's fixtures would be made anew for it.
        same_module.sort(key=lambda test: _parent(test) == _parent(target))
        yield _after(clues, "after the rest of its module", same_module)
    if module_of(tests[-1]) != module_of(target):
        yield _after(clues, "after all the others, and imported last", clues.other_tests(), in_turn=True)


def _parent(test: str) -> str:
    return test.partition("[")[0].rpartition("::" if "::" in test else ".")[0]


def _pairs(clues: Clues) -> Iterator[Probe]:
    """Nothing can clean up between two tests. The nearest go first, in case the budget does not last."""
    tests = clues.puzzle.tests
    position = tests.index(clues.puzzle.target)
    for index in sorted(range(len(tests)), key=lambda index: abs(index - position))[1:]:
        yield _after(clues, "after one other test at a time", [tests[index]], in_turn=True)
