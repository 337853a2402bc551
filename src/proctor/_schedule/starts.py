"""Chooses what a new process in a free slot is to do."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from proctor._schedule.batches import Batch
from proctor._schedule.collector import Collector
from proctor._schedule.decisions import Assignment
from proctor._schedule.devices import Devices
from proctor._schedule.queue import Holding, Queue
from proctor._schedule.rules import Rules
from proctor._schedule.workers import Worker

FIRST_LEAD = 0  # the number of the process that was running before the scheduler was made

_Work = tuple[Assignment, Batch | None]


class Starter:
    def __init__(self, rules: Rules, collector: Collector, queue: Queue, devices: Devices) -> None:
        self._rules = rules
        self._collector = collector
        self._queue = queue
        self._devices = devices
        self._numbers = itertools.count(FIRST_LEAD + 1)
        self._suite = Assignment("suite", on_demand=rules.collects_on_demand)

    def first_lead(self) -> Worker:
        return Worker(FIRST_LEAD, 0, replace(self._suite, reports=True), Holding(((0, None),)))

    def for_tests(self, slot: int, running: Collection[Worker], failed_before: bool) -> Worker | None:
        """None if there is nothing to do, or its devices are taken."""
        for assignment, batch in self._work(slot, running, failed_before):
            if (devices := self._devices.claim(assignment.gpus)) is not None:
                return self._worker(slot, replace(assignment, devices=devices), batch)
        return None

    def for_report(self) -> Worker:
        """A serial lead that runs no test, and only replays the others' and reports."""
        assignment = replace(self._suite, devices=self._devices.claim(0) or (), reports=True)
        return Worker(next(self._numbers), 0, assignment, Holding())

    def _worker(self, slot: int, assignment: Assignment, batch: Batch | None) -> Worker:
        shares = assignment.purpose == "suite"
        if batch:
            self._queue.take_fresh(batch)
        module = self._queue.modules.popleft() if assignment.purpose == "module" else None
        # Replaying takes time, so only a lead that is likely to be the last one does it.
        is_last = self._rules.serial and len(self._queue) <= shares
        holding = Holding(((assignment.gpus, slot), (assignment.gpus, None)) if shares else (), batch)
        return Worker(next(self._numbers), slot, replace(assignment, reports=is_last), holding, collecting=module)

    def _work(self, slot: int, running: Collection[Worker], failed_before: bool) -> Iterator[_Work]:
        """Best first. Tests with GPUs of their own come after the others."""
        rules, queue, survey = self._rules, self._queue, self._collector.survey
        if rules.isolated and not self._collector.has_selection:
            if not running and (assignment := survey.next_assignment() if survey else Assignment("list")):
                yield assignment, None
            return
        fresh = [(self._fresh(batch), batch) for batch in queue.next_fresh()]
        shared = self._gpu_counts_wanted(slot, running)
        if rules.serial:  # nothing else would keep a retry from waiting until the very end
            yield from (work for work in fresh if work[1].retry)
        # A slot whose start failed tries again though no work is left, so that the verdict does not depend on timing.
        if 0 in shared or (not rules.isolated and (self._more_to_collect() or (failed_before and not rules.serial))):
            yield self._suite, None
        yield from (work for work in fresh if not work[1].gpus)
        if rules.isolated and queue.modules:
            yield Assignment("module", modules=(queue.modules[0],)), None
        yield from (work for work in fresh if work[1].gpus)
        yield from ((replace(self._suite, gpus=gpus), None) for gpus in sorted(shared - {0}, reverse=True))

    def _more_to_collect(self) -> bool:
        return not self._collector.has_selection or self._collector.unplanned is not None or bool(self._queue.modules)

    def _fresh(self, batch: Batch) -> Assignment:
        """A serial retry collects as the first attempt did, since a test may count on another module's import."""
        test = batch.tests[0]
        whole_suite = self._rules.serial and not test.options.isolate
        return Assignment("batch", modules=None if whole_suite else (test.module,), gpus=batch.gpus)

    def _gpu_counts_wanted(self, slot: int, running: Collection[Worker]) -> set[int]:
        """The kinds of worker, by their number of GPUs, that shared batches are waiting for."""
        wanted = self._queue.workers_wanted([each.holding for each in running if each.state != "released"])
        starting = Counter(each.assignment.gpus for each in running if each.holding.kinds and each.state == "starting")
        return {gpus for (gpus, own), more in wanted.items() if own == slot or (own is None and more > starting[gpus])}
