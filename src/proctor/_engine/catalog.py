"""The selected tests, and how another process's collection is matched to them."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any

Described = tuple[str, str, int, dict[str, Any] | None]  # id, module, rank in the order of collection, marks

_UNMARKED: dict[str, Any] = {}


class Case:
    """One selected test. Its index in the catalog is its identity everywhere in the supervisor."""

    __slots__ = ("done", "id", "marks", "module", "rank", "retries_left", "stumbles")

    def __init__(self, described: Described, retries: int) -> None:
        self.id, self.module, self.rank, marks = described
        self.marks = marks or _UNMARKED
        self.retries_left: int = self.marks.get("retries", retries)
        self.done = False  # no further attempt is owed
        self.stumbles = 0  # new processes that died just before it

    @property
    def gpus(self) -> int:
        return int(self.marks.get("gpus", 0))

    @property
    def needs_own_process(self) -> bool:
        return bool(self.marks.get("isolate") or self.gpus)


def _function(test_id: str) -> str:
    module, _, name = test_id.partition("::")
    return f"{module}::{name.partition('[')[0]}"


def match(cases: Sequence[Case], wanted: Iterable[int], found: Sequence[Described]) -> dict[int, int]:
    """For each wanted case that a process has collected too, its index in `found`.

    A test is its id and occurrence. Where ids differ from process to process, as random parameters make them, the
    rest of one function's tests are paired by their order of collection.
    """
    by_id: dict[str, deque[int]] = defaultdict(deque)
    for local, described in enumerate(found):
        by_id[described[0]].append(local)
    pairs: dict[int, int] = {}
    missing: dict[str, list[int]] = defaultdict(list)
    for index in wanted:
        if same := by_id.get(cases[index].id):
            pairs[index] = same.popleft()
        else:
            missing[_function(cases[index].id)].append(index)
    if missing:
        spare: dict[str, list[int]] = defaultdict(list)
        for local in (local for same in by_id.values() for local in same):
            spare[_function(found[local][0])].append(local)
        for function, indexes in missing.items():
            locals_ = sorted(spare[function], key=lambda local: found[local][2])
            if len(locals_) == len(indexes):
                pairs.update(zip(sorted(indexes, key=lambda index: cases[index].rank), locals_, strict=True))
    return pairs
