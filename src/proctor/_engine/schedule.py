"""Decides which test each worker runs next. It starts nothing and sends nothing."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from proctor._engine.catalog import Case
from proctor._engine.units import Unit

Kind = tuple[int, int | None]  # how many GPUs are a worker's own, and its seat if a unit is tied to that


@dataclass(eq=False)
class Hand:
    """What one worker process has been given."""

    kinds: tuple[Kind, ...] = ()  # of the shared units that it may take
    unit: Unit | None = None
    held: deque[int] = field(default_factory=deque)  # the running test first


class Schedule:
    def __init__(self, cases: Sequence[Case]) -> None:
        self.hands: list[Hand] = []
        self.own: dict[int, deque[Unit]] = defaultdict(deque)  # by the number of GPUs
        self._cases = cases
        self._untouched: dict[Kind, deque[Unit]] = defaultdict(deque)
        self._open: list[Unit] = []  # divisible, and begun
        self._constrained = False  # whether any test has a lock or runs alone
        self._awaits_quiet: Hand | None = None

    def add(self, units: Iterable[Unit], first: bool = False) -> None:
        units = [unit for unit in units if unit.tests]
        for unit in units[::-1] if first else units:
            queue = self.own[unit.gpus] if unit.own else self._untouched[unit.kind]
            (queue.appendleft if first else queue.append)(unit)
            self.note_constraints(unit)

    def note_constraints(self, unit: Unit) -> None:
        self._constrained = self._constrained or any(_is_constrained(self._cases[index]) for index in unit.tests)

    def shared_kinds(self) -> dict[Kind, int]:
        """How many more workers each kind of shared work could keep busy."""
        wanted: dict[Kind, int] = defaultdict(int)
        for unit in (*self._open, *(unit for queue in self._untouched.values() for unit in queue)):
            if unit.tests:
                wanted[unit.kind] += len(unit.tests) if unit.divisible else 1
        return wanted

    def peek(self, hand: Hand) -> int | None:
        """The hand's next test, moving it on to another unit if need be."""
        if not (hand.unit and hand.unit.tests) and hand.kinds and (unit := self._next_unit(hand)):
            if hand.unit:
                hand.unit.takers -= 1
            hand.unit = unit
            unit.takers += 1
        return hand.unit.tests[0] if hand.unit and hand.unit.tests else None

    def _next_unit(self, hand: Hand) -> Unit | None:
        """One that nobody has begun, so that a module's fixtures are built once; else the most worth sharing."""
        for kind in hand.kinds:
            if queue := self._untouched[kind]:
                if queue[0].divisible:
                    self._open.append(queue[0])
                elif self._cases[queue[0].tests[0]].marks.get("alone") and (unit := self._most_worth_sharing(hand)):
                    return unit
                return queue.popleft()
        return self._most_worth_sharing(hand)

    def _most_worth_sharing(self, hand: Hand) -> Unit | None:
        self._open = [unit for unit in self._open if unit.tests or unit.takers]
        candidates = (unit for unit in self._open if unit.tests and unit.kind in hand.kinds)
        return max(candidates, key=lambda unit: len(unit.tests) / (unit.takers + 1), default=None)

    def deal(self, hand: Hand, count: int, asked: bool) -> list[int]:
        """Up to `count` tests of the hand's unit. One with a constraint goes only to a worker that is asking."""
        unit, dealt = hand.unit, list[int]()
        if unit and unit.divisible and len(self._untouched[unit.kind]) < len(self.hands):  # others will want a part
            count = min(count, max(asked, len(unit.tests) // (2 * len(self.hands)), len(unit.tests) > len(self.hands)))
        while unit and unit.tests and len(dealt) < count:
            case = self._cases[unit.tests[0]]
            if self._constrained and not self._may_start(hand, case, now=asked and not dealt):
                break
            dealt.append(unit.tests.popleft())
        hand.held += dealt
        return dealt

    def _may_start(self, hand: Hand, case: Case, now: bool) -> bool:
        others = [self._cases[index] for other in self.hands if other is not hand for index in other.held]
        if self._awaits_quiet not in (None, hand) or any(other.marks.get("alone") for other in others):
            return False
        if not _is_constrained(case):
            return True
        if not now:
            return False
        if case.marks.get("alone"):
            self._awaits_quiet = hand if others else None
            return not others
        locks = set(case.marks["lock"])
        return not any(locks.intersection(other.marks.get("lock", ())) for other in others)

    def take_back(self, hand: Hand, tests: Sequence[int]) -> None:
        """Tests that were held and not begun."""
        for index in tests[::-1]:
            hand.held.remove(index)
            assert hand.unit
            hand.unit.tests.appendleft(index)

    def leave(self, hand: Hand) -> None:
        """The process is gone. What it still held, and the rest of a unit that was its alone, go to another."""
        self.take_back(hand, [index for index in hand.held if not self._cases[index].done])
        self.hands.remove(hand)
        if self._awaits_quiet is hand:
            self._awaits_quiet = None
        if unit := hand.unit:
            unit.takers -= 1
            if not unit.divisible:
                self.add([unit], first=True)


def _is_constrained(case: Case) -> bool:
    return bool(case.marks.get("alone") or case.marks.get("lock"))
