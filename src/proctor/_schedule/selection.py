"""Narrows a collection to what a job asks for: a shard, or an exact order."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from proctor._model import shards
from proctor._model.summary import Shard
from proctor._model.text import clean
from proctor._protocol.messages import CollectedTest
from proctor._schedule.rules import Rules


class Selection(Struct, frozen=True):
    positions: Sequence[int]  # of the tests to run, in order
    lanes: Sequence[int] = ()  # the slot that must run each, where the order names several workers
    absent: list[str] = []  # ids in the order that were not collected
    shard: Shard | None = None


def select(found: Sequence[CollectedTest], rules: Rules) -> Selection:
    asked = _as_asked(found, rules)
    if rules.choose is None:
        return asked
    kept = rules.choose([found[at] for at in asked.positions])
    lanes = [asked.lanes[index] for index in kept] if asked.lanes else ()
    return replace(asked, positions=[asked.positions[index] for index in kept], lanes=lanes)


def _as_asked(found: Sequence[CollectedTest], rules: Rules) -> Selection:
    if rules.order is not None:
        return _in_order(found, rules.order)
    chosen = _shard(found, rules, *rules.settings.shard) if rules.settings.shard else Selection(range(len(found)))
    if not rules.first:
        return chosen
    first = set(rules.first)
    early = [at for at in chosen.positions if found[at].id in first]
    rest = [at for at in chosen.positions if found[at].id not in first]
    wanted = [at for at in rest if rules.modules is None or found[at].module in rules.modules]
    return Selection([*early, *wanted], shard=chosen.shard)


def group_key(test: CollectedTest, dist: str) -> str | None:
    """What tests must have in common to stay together; None for one that may go anywhere."""
    if dist == "loadfile":
        return test.module
    if dist == "loadscope":
        return test.scope or test.module
    return f"@{test.group}" if test.group else None


def _in_order(found: Sequence[CollectedTest], order: Sequence[Sequence[str]]) -> Selection:
    by_id: dict[str, list[int]] = defaultdict(list)
    for position, test in enumerate(found):
        by_id[clean(test.id)].append(position)
    positions, lanes, absent = [], [], []
    for lane, ids in enumerate(order):
        for test_id in ids:
            if same := by_id[test_id]:
                positions.append(same.pop(0) if same[1:] else same[0])  # the last one stays, and so may run again
                lanes.append(lane)
            else:
                absent.append(test_id)
    return Selection(positions, lanes if len(order) > 1 else (), absent)


def _shard(found: Sequence[CollectedTest], rules: Rules, index: int, count: int) -> Selection:
    ids, durations = [clean(test.id) for test in found], rules.shard_durations
    if rules.seed_may_differ:
        # Under another hash seed, parameters that come from a set get other ids. So the shards divide the functions,
        # and every value runs in the shard that has its function.
        ids, durations = [shards.without_parameters(each) for each in ids], _mean_by_function(rules)
    dist = "loadfile" if rules.settings.isolate == "module" else rules.dist
    positions = shards.share(ids, _groups(ids, found, dist), index, count, durations)
    digest = shards.digest(ids)
    shard = Shard(index=index, count=count, selected=len(ids), selection=digest, by_function=rules.seed_may_differ)
    return Selection(positions, shard=shard)


def _groups(ids: Sequence[str], found: Sequence[CollectedTest], dist: str) -> list[str | None]:
    """Tests with one id stay together, though only some of a function's parameters may be in an `xdist_group`."""
    keys: dict[str, str] = {}
    for name, test in zip(ids, found, strict=True):
        if (key := group_key(test, dist)) is not None:
            keys[name] = min(key, keys.get(name, key))
    return [keys.get(name) for name in ids]


def _mean_by_function(rules: Rules) -> dict[str, float]:
    seconds = defaultdict(list)
    for test_id, duration in rules.shard_durations.items():
        seconds[shards.without_parameters(test_id)].append(duration)
    return {function: sum(each) / len(each) for function, each in seconds.items()}
