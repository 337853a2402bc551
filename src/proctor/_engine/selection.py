"""Narrows a collection to what a job asks for: a shard, or an exact order."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import TYPE_CHECKING

from proctor._engine.catalog import Described
from proctor._model import shards
from proctor._model.summary import Shard
from proctor._model.text import clean, plural
from proctor._store import runs as store

if TYPE_CHECKING:
    from proctor._engine.stage import Stage


class Selection:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.narrows = stage.job.order is not None or stage.settings.shard is not None
        self.lanes: list[int] = []  # for each chosen test, whose it is, where the order names several workers
        self._durations: dict[str, float] = {}
        if stage.settings.shard and stage.settings.shard_by:
            for test in store.load_run(stage.settings.shard_by).tests:
                if test.attempts:
                    self._durations[test.id] = test.attempts[-1].duration

    def choose(self, found: list[Described], dist: str) -> list[int]:
        """The tests to run, in order, as indexes into `found`."""
        if (order := self._stage.job.order) is not None:
            return self._in_order(found, order)
        if self._stage.settings.shard is None:
            return list(range(len(found)))
        index, count = self._stage.settings.shard
        ids = [clean(test[0]) for test in found]
        self._stage.step.shard = Shard(index=index, count=count, selected=len(ids), selection=shards.digest(ids))
        whole_modules = dist == "loadfile" or self._stage.settings.isolate == "module"
        groups = [_group(test, "loadfile" if whole_modules else dist) for test in found]
        return shards.share(ids, groups, index, count, self._durations)

    def _in_order(self, found: list[Described], order: list[list[str]]) -> list[int]:
        by_id: dict[str, deque[int]] = defaultdict(deque)
        for index, test in enumerate(found):
            by_id[clean(test[0])].append(index)
        chosen, absent = [], []
        for lane, ids in enumerate(order):
            for test_id in ids:
                if by_id[test_id]:
                    chosen.append(by_id[test_id].popleft())
                    self.lanes += [lane] * (len(order) > 1)
                else:
                    absent.append(test_id)
        if absent:
            self._stage.note(
                f"{plural(len(absent), 'test')} of the order asked for did not turn up, such as {absent[0]}"
            )
        return chosen


def _group(test: Described, dist: str) -> str | None:
    _, module, _, marks = test
    return group_key(module, marks or {}, dist)


def group_key(module: str, marks: dict[str, object], dist: str) -> str | None:
    """What tests must have in common to stay together; None for one that may go anywhere."""
    if dist == "loadfile":
        return module
    if dist == "loadscope":
        return str(marks.get("scope", module))
    return f"@{marks['group']}" if "group" in marks else None
