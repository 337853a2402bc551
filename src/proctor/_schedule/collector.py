"""Takes in what processes collect: it fixes the selection, and fills the queue."""

from collections.abc import Collection, Generator, Iterator, Sequence

from proctor._protocol.messages import Collected, CollectedTest, Listed
from proctor._schedule import batches, selection
from proctor._schedule.catalog import Catalog, Test
from proctor._schedule.decisions import AddTests, Decision, SkipTest
from proctor._schedule.devices import Devices
from proctor._schedule.queue import Queue
from proctor._schedule.rules import Rules, imported_modules
from proctor._schedule.survey import Survey
from proctor._schedule.workers import Worker


class Collector:
    """Usually the first collection of the whole suite fixes the selection and the order.

    Under `--isolate` and `--fast` the modules are only listed first, and the selection grows as each is collected.
    """

    def __init__(self, rules: Rules, catalog: Catalog, queue: Queue, devices: Devices) -> None:
        self.survey: Survey | None = None
        self.has_selection = False  # or at least the list of modules that it will come from
        self.has_lanes = False  # the job says which worker runs which test
        self.unplanned: list[Test] | None = None  # the selection, until the suite's own scheduler has divided it
        self._rules = rules
        self._catalog = catalog
        self._queue = queue
        self._devices = devices
        self._extra_ids: set[str] = set()
        self._awaits_plan = rules.has_own_scheduler

    def take_listing(self, listed: Listed, lost: Collection[str]) -> list[Decision]:
        rules = self._rules
        if self.has_selection or self.survey:
            return []
        wanted = imported_modules(rules.modules, rules.first)
        modules = [each for each in listed.modules if each not in lost and (wanted is None or each in wanted)]
        if rules.isolated and (listed.needs_whole_suite or rules.narrows):
            self.survey = Survey(modules)
            return []
        self.has_selection = True
        self._queue.modules += sorted(modules, key=lambda module: -rules.durations.get(module, 0.0))
        return [] if modules else [AddTests([])]

    def take_collection(self, worker: Worker, collected: Collected, others: Collection[Worker]) -> Iterator[Decision]:
        """Also tells `worker.positions` where each test is. Raises UsageError for a bad mark."""
        found = collected.tests
        if self.survey:
            self.survey.on_collected(collected)
        elif worker.collecting:
            yield from self._add_module(worker, collected, others)
        elif not self.has_selection:
            worker.positions = range(len(found))
            yield from self._fix_selection(collected)
        elif worker.holding.modules is not None:
            _extend(worker, self._catalog.match_modules(found, {test.module for test in found}))
        elif worker.assignment.modules is not None:
            worker.positions = self._catalog.match_modules(found, worker.assignment.modules)
        else:
            worker.positions = self._catalog.match_suite(found)
            yield from self._add_extras(worker, found)
        worker.collected += len(found)

    def end_survey(self) -> Iterator[Decision]:
        """Does nothing unless a survey has collected all its modules."""
        if (survey := self.survey) and survey.next_assignment() is None:
            self.survey = None
            yield from self._fix_selection(Collected(survey.deselected, "kept", survey.found))

    def take_plan(self, lanes: Sequence[Sequence[int]] | None) -> None:
        """Without `lanes`, the tests are divided as if the suite had no scheduler."""
        tests, self.unplanned, self._awaits_plan = self.unplanned or [], None, False
        slots: list[int] = []
        if lanes is not None:
            possible = {test.number: test for test in tests}
            planned = [(number, slot) for slot, lane in enumerate(lanes) for number in lane if number in possible]
            tests, slots = [possible[number] for number, _ in planned], [slot for _, slot in planned]
        self._share(tests, slots, keeps_order=True)

    def drop_module(self, worker: Worker, others: Collection[Worker]) -> Decision:
        """The module that this worker was to collect gives no tests."""
        worker.collecting = None
        return AddTests([], complete=not self._modules_to_come(others))

    def _fix_selection(self, collected: Collected) -> Iterator[Decision]:
        rules, found = self._rules, collected.tests
        self.has_selection = True
        chosen = selection.select(found, rules)
        tests = self._catalog.add(found, chosen.positions, lock_groups=rules.isolated)
        left_out = sorted(set(range(len(found))).difference(chosen.positions)) if rules.narrows else []
        yield AddTests(tests, [*collected.deselected, *(found[each].id for each in left_out)], selection=chosen)
        tests = (yield from self._possible(tests)) if rules.runs_tests else []
        if rules.serial:
            self._queue.add(batches.serial_batches(tests))
        elif rules.isolated:
            self._queue.add(batches.isolated_batches(tests, each_test=rules.settings.isolate == "test"))
        elif rules.order is not None:
            self.has_lanes = bool(chosen.lanes)
            self._share(tests, [chosen.lanes[test.number] for test in tests] if chosen.lanes else (), keeps_order=True)
        elif self._awaits_plan:
            self.unplanned = tests
        else:
            self._queue.in_order = collected.order == "strict"
            self._share(tests, (), keeps_order=collected.order != "free" or rules.workers == 1 or bool(rules.first))

    def _share(self, tests: Sequence[Test], lanes: Sequence[int], keeps_order: bool, first: bool = False) -> None:
        rules = self._rules
        durations = {} if keeps_order else rules.durations
        made = batches.shared_batches(tests, rules.dist, lanes, rules.settings.locks, durations)
        if self._queue.in_order:
            made.sort(key=lambda batch: batch.tests[0].number)
        self._queue.add(made, first)

    def _add_module(self, worker: Worker, collected: Collected, others: Collection[Worker]) -> Iterator[Decision]:
        found, first = collected.tests, self._catalog.size
        tests = self._catalog.add(found, range(len(found)), lock_groups=True)
        _extend(worker, {first + position: position for position in range(len(found))})
        worker.collecting = None
        yield AddTests(tests, collected.deselected, complete=not self._modules_to_come(others))
        tests = yield from self._possible(tests)
        if worker.holding.modules is not None:
            self._share(tests, (), keeps_order=True, first=True)
            self._queue.peek(worker.holding, worker.holding.modules)  # before a worker that lacks the module can
            return
        made = batches.isolated_batches(tests, each_test=self._rules.settings.isolate == "test")
        if own := next((batch for batch in made if not batch.gpus), None):
            made.remove(own)
            worker.holding.batch = own
        self._queue.add(made, first=True)

    def _modules_to_come(self, workers: Collection[Worker]) -> bool:
        return bool(self._queue.modules) or any(each.collecting for each in workers)

    def _add_extras(self, worker: Worker, found: list[CollectedTest]) -> Iterator[Decision]:
        """A collection that holds more than the first one did shows tests that will not run."""
        if len(worker.positions) < len(found) and not self._rules.narrows:
            matched = {worker.positions[place] for place in worker.positions}
            extra = [each for at, each in enumerate(found) if at not in matched and each.id not in self._extra_ids]
            self._extra_ids.update(each.id for each in extra)
            tests = self._catalog.add(extra, range(len(extra)))
            yield AddTests(tests, complete=False)
            yield from (SkipTest(test, None) for test in tests)

    def _possible(self, tests: Sequence[Test]) -> Generator[Decision, None, list[Test]]:
        """Leave out the tests that want more GPUs than there are."""
        possible = []
        for test in tests:
            if test.options.gpus and test.options.gpus > len(self._devices.ids):
                yield SkipTest(test, len(self._devices.ids))
            else:
                possible.append(test)
        return possible


def _extend(worker: Worker, positions: dict[int, int]) -> None:
    """The tests of a further collection follow those that the worker already has."""
    known = worker.positions if isinstance(worker.positions, dict) else {}
    known.update((place, worker.collected + position) for place, position in positions.items())
    worker.positions = known
