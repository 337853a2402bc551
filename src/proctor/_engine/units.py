"""Groups tests into the units in which a pool hands them out. All of it is pure."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from proctor._engine.catalog import Case
from proctor._engine.selection import group_key
from proctor._store.durations import WORTH_HURRYING


@dataclass(eq=False)
class Unit:
    tests: deque[int] = field(default_factory=deque)
    divisible: bool = False  # several workers may share it
    own: bool = False  # it gets a fresh process, which collects only its module
    gpus: int = 0
    lane: int | None = None  # the seat that must run it
    takers: int = 0

    @property
    def kind(self) -> tuple[int, int | None]:
        """What a worker must be to take it."""
        return self.gpus, self.lane


def own_units(cases: Sequence[Case], indexes: Sequence[int], each_test: bool) -> list[Unit]:
    """For isolation: a unit for each module, or each test. What needs other devices is set apart."""
    units: dict[object, Unit] = {}
    for index in indexes:
        case = cases[index]
        if "group" in case.marks:  # a group cannot share a process here, but its tests still take turns
            case.marks["lock"] = [*case.marks.get("lock", ()), f"@{case.marks['group']}"]
        key = index if each_test or case.marks.get("isolate") else (case.module, case.gpus)
        units.setdefault(key, Unit(own=True, gpus=case.gpus)).tests.append(index)
    return list(units.values())


def shared_units(
    cases: Sequence[Case], indexes: Sequence[int], dist: str, lanes: Sequence[int], seconds: Mapping[str, float]
) -> list[Unit]:
    """For workers that have collected the whole suite. With `seconds`, the longest come first."""
    if any(cases[index].marks.get("shares") == "suite" for index in indexes) and dist in ("load", "loadgroup"):
        seconds = {}  # any other order would build a package's or a parametrised session's fixtures more often
    units: dict[object, Unit] = {}
    stretch, previous = 0, None
    for index in indexes:
        case = cases[index]
        stretch, previous = stretch + (case.module != previous), case.module
        key, divisible = _place(case, index, stretch, dist, seconds)
        lane = lanes[index] if index < len(lanes) and not case.gpus else None
        if case.marks.get("isolate"):
            units[index] = Unit(deque([index]), own=True, gpus=case.gpus)
            continue
        key, divisible = (key, divisible) if lane is None else (lane, False)
        units.setdefault((key, case.gpus, lane), Unit(divisible=divisible, gpus=case.gpus, lane=lane)).tests.append(
            index
        )
    return sorted(units.values(), key=lambda unit: _urgency(unit, cases, seconds))


def _place(case: Case, index: int, stretch: int, dist: str, seconds: Mapping[str, float]) -> tuple[object, bool]:
    """The key of a test's unit, and whether that unit may be divided."""
    if (group := group_key(case.module, case.marks, dist)) is not None:
        return group, False
    if case.marks.get("alone"):
        return "alone", False
    if locks := case.marks.get("lock"):
        return ("lock", locks[0]), False  # one worker runs them in turn, and no other waits
    if "shares" not in case.marks and seconds.get(case.id, 0) >= WORTH_HURRYING:
        return ("slow", index), False
    return ("stretch", stretch), True


def _urgency(unit: Unit, cases: Sequence[Case], seconds: Mapping[str, float]) -> tuple[int, float]:
    """Lower goes first. What can be divided needs no head start, but for its longest test."""
    members = [cases[index] for index in unit.tests]
    if all(case.marks.get("alone") for case in members):
        return 1, 0.0  # at the end nobody has to wait for them
    known = [seconds.get(case.id, 0.0) for case in members]
    if unit.divisible:
        return 0, -max(known)
    whole_module = len(members) > 1 and len({case.module for case in members}) == 1
    chain = 0.001 * any("lock" in case.marks or "group" in case.marks for case in members)
    return 0, -max(sum(known), seconds.get(members[0].module, 0.0) * whole_module, chain)
