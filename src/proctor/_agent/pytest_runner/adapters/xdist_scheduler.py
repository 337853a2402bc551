"""Learns how a suite's own xdist scheduler divides the tests, by letting it run against workers that run nothing."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Sequence
from typing import Any

_SECONDS_PER_TEST = 0.1  # from this on, xdist's schedulers hand out few tests at a time


class _IdleWorker:
    """A node with the methods that schedulers call."""

    def __init__(self, node: object, count: int) -> None:
        vars(self).update(vars(node))
        self.shutting_down = False
        self.queue: deque[int] = deque()
        self.done: list[int] = []
        self.stolen: list[int] | None = None
        self._count = count

    def send_runtest_some(self, indices: Sequence[int]) -> None:
        self.queue += indices

    def send_runtest_all(self) -> None:
        self.queue += range(self._count)

    def send_steal(self, indices: Sequence[int]) -> None:
        wanted = set(indices)
        self.stolen = [index for index in self.queue if index in wanted]
        self.queue = deque(index for index in self.queue if index not in wanted)

    def shutdown(self) -> None:
        self.shutting_down = True


def simulate(scheduler: Any, nodes: Sequence[object], ids: list[str], groups: list[str] | None) -> list[list[int]]:
    """For each node, the indexes of its tests in order."""
    workers = [_IdleWorker(node, len(ids)) for node in nodes]
    for worker in workers:
        scheduler.add_node(worker)
    takes_groups = len(inspect.signature(scheduler.add_node_collection).parameters) > 2  # from xdist 3.9 on
    names = None if groups is None else [each or None for each in groups]
    if names and not takes_groups:
        ids = [f"{test}@{name}" if name else test for test, name in zip(ids, names, strict=True)]
    for worker in workers:
        scheduler.add_node_collection(worker, list(ids), *([names] if takes_groups else []))
    scheduler.schedule()
    while busy := [worker for worker in workers if worker.queue or worker.stolen is not None]:
        for worker in busy:
            if worker.stolen is not None:
                stolen, worker.stolen = worker.stolen, None
                scheduler.remove_pending_tests_from_node(worker, stolen)
            elif worker.queue:
                worker.done.append(worker.queue.popleft())
                scheduler.mark_test_complete(worker, worker.done[-1], _SECONDS_PER_TEST)
    return [worker.done for worker in workers]
