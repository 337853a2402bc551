"""Dividing a selection among machines that never talk to each other.

Each works out the whole division and keeps its own share. So it depends on nothing but the set of tests, their
groups and the durations: not on their order, on hash seeds, or on how floats round.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

_LEAST_COST = 1_000  # microseconds; even an empty test takes its runner some time
_LONGEST = 1e9  # seconds; anything beyond is no measurement
_TOLERANCE = 5  # percent by which the longest share may grow, for the sake of keeping modules together


class _Unit(NamedTuple):
    """Tests that must stay together: a group, or all the occurrences of one id."""

    module: str
    first_id: str  # units sort by module and then by this
    key: tuple[bool, str]
    cost: int
    indexes: list[int]


_Division = list[list[_Unit]]


def share(
    ids: Sequence[str], groups: Sequence[str | None], index: int, count: int, durations: Mapping[str, float]
) -> list[int]:
    """The indexes into `ids` of share `index` (from 1) of `count`, ascending."""
    units = _units(ids, groups, durations)
    count = min(count, len(units))
    if index > count:
        return []
    modules = [list(members) for _, members in groupby(units, key=lambda unit: unit.module)]
    fair = _cost(units) // count
    heavy = [[unit] for unit in units if unit.cost * 100 > fair * _TOLERANCE]
    light = [unit for unit in units if unit.cost * 100 <= fair * _TOLERANCE]
    # From the one that sets up the fewest fixtures twice to the one that balances best.
    divisions = [
        _assign_whole(modules, count),
        _fill_evenly(units, _assign_whole([], count)),
        _fill_evenly(light, _assign_whole(heavy, count)),
    ]
    longest = [max(map(_cost, division)) for division in divisions]
    allowed = min(longest) * (100 + _TOLERANCE) // 100
    chosen = next(division for division, cost in zip(divisions, longest, strict=True) if cost <= allowed)
    return sorted(position for unit in chosen[index - 1] for position in unit.indexes)


def digest(ids: Iterable[str]) -> str:
    """Names a selection, whatever its order. An id counts as often as it occurs."""
    import hashlib  # loading OpenSSL would delay every run

    state = hashlib.sha256()
    for name in sorted(each.encode("utf-8", "backslashreplace") for each in ids):
        state.update(b"%d:%b" % (len(name), name))
    return state.hexdigest()


def without_parameters(test_id: str) -> str:
    """What a shard with `by_function` divides and digests."""
    return test_id.partition("[")[0]


def _units(ids: Sequence[str], groups: Sequence[str | None], durations: Mapping[str, float]) -> list[_Unit]:
    known = {
        name: max(_LEAST_COST, round(seconds * 1e6))
        for name in ids
        if 0 <= (seconds := durations.get(name, -1)) < _LONGEST
    }
    typical = sorted(known.values())[len(known) // 2] if known else _LEAST_COST
    members = defaultdict(list)
    for position, (name, group) in enumerate(zip(ids, groups, strict=True)):
        members[(False, name) if group is None else (True, group)].append(position)
    units = []
    for key, indexes in members.items():
        first = min(ids[position] for position in indexes)
        cost = sum(known.get(ids[position], typical) for position in indexes)
        units.append(_Unit(_module(first), first, key, cost, indexes))
    return sorted(units)


def _module(name: str) -> str:
    return name.partition("::")[0] if "::" in name else name.rsplit(".", 2)[0]


def _cost(units: Iterable[_Unit]) -> int:
    return sum(unit.cost for unit in units)


def _assign_whole(blocks: list[list[_Unit]], count: int) -> _Division:
    """Each block, the longest first, goes whole to the share that has least."""
    division: _Division = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    for block in sorted(blocks, key=_cost, reverse=True):
        load, number = loads[0]
        division[number] += block
        heapq.heapreplace(loads, (load + _cost(block), number))
    return division


def _fill_evenly(units: list[_Unit], division: _Division) -> _Division:
    """Fill the shares to one level, the fullest first, each with an unbroken run of `units`."""
    shares = sorted(division, key=_cost, reverse=True)
    left = _cost(units) + sum(map(_cost, shares))
    position = 0
    for number, members in enumerate(shares):
        load, sharing = _cost(members), len(shares) - number
        # A unit is taken while its middle lies below the level; the last share takes all that is left.
        while position < len(units) and (2 * load + units[position].cost) * sharing <= 2 * left:
            members.append(units[position])
            load += units[position].cost
            position += 1
        left -= load
    return division
