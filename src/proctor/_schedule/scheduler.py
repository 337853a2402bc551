"""The scheduler: one method for each thing that can happen, which returns what is to be done about it."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from proctor._model.overrides import OptionResolver
from proctor._protocol.messages import Collected, CollectedTest, Listed
from proctor._schedule.catalog import Catalog, Test
from proctor._schedule.collector import Collector
from proctor._schedule.decisions import (
    AddTests,
    Blame,
    BlameTest,
    Decision,
    FailedStart,
    FatalImport,
    StartWorker,
    TellSelection,
    TooManyRestarts,
)
from proctor._schedule.devices import Devices
from proctor._schedule.queue import Queue
from proctor._schedule.restarts import Exit, RestartPolicy
from proctor._schedule.rules import Rules
from proctor._schedule.starts import FIRST_LEAD, Starter
from proctor._schedule.supply import Supply
from proctor._schedule.workers import Worker

# Of an attempt. "undecided": it crashed, and the lead is being asked whether a plugin wants it to run again.
Outcome = Literal["good", "bad", "retry", "undecided"]


class Scheduler:
    """A serial run has one slot, which one lead after another fills. With workers, the lead is not scheduled."""

    def __init__(self, rules: Rules, resolver: OptionResolver, devices: Devices) -> None:
        self._rules = rules
        self._devices = devices
        self._slots = rules.workers or 1
        self._catalog = Catalog(resolver)
        self._queue = Queue(rules.settings.locks, self._slots)
        self._collector = Collector(rules, self._catalog, self._queue, devices)
        self._starter = Starter(rules, self._collector, self._queue, devices)
        self._supply = Supply(self._queue, rules.settings.retries)
        self._restarts = RestartPolicy(self._slots)
        self._workers: dict[int, Worker] = {}
        self._undecided: set[Test] = set()
        self._lost_modules: set[str] = set()
        # halted: no further test may start. over: nor may a lead, to print the final report.
        self._state: Literal["running", "halted", "over"] = "running"
        self._failures = 0
        self._collection_errors = 0
        self._deaths = 0

    # Questions.

    @property
    def is_done(self) -> bool:
        return not self._workers and not self._undecided

    @property
    def halted(self) -> bool:
        return self._state != "running"

    def may_retry(self, test: Test) -> bool:
        return self._supply.may_retry(test)

    def is_well_supplied(self, worker: int) -> bool:
        return self._workers[worker].is_well_supplied

    # The run as a whole.

    def start(self) -> list[Decision]:
        if self._rules.serial:
            self._workers[FIRST_LEAD] = self._starter.first_lead()
        return self._advance()

    def halt(self, for_good: bool = False) -> list[Decision]:
        """Start no further test. With `for_good`, start no process at all."""
        self._state = "over" if for_good or self._state == "over" else "halted"
        running = (each for each in self._workers.values() if each.state in ("working", "waiting"))
        return [self._supply.release(worker) for worker in running]

    # Collection.

    def on_listed(self, number: int, listed: Listed) -> list[Decision]:
        worker = self._workers[number]
        worker.state = "working" if worker.assignment.on_demand else "released"
        worker.holding.modules = set() if worker.assignment.on_demand else None
        return self._collector.take_listing(listed, self._lost_modules) + self._advance()

    def defers_module(self, number: int, module: str) -> bool:
        """A module has failed or skipped. Returns whether that does not count, as it will be collected once more."""
        if (survey := self._collector.survey) and self._workers[number].assignment.modules is None:
            survey.on_trouble(module)
            return True
        return False

    def on_collection_error(self) -> list[Decision]:
        self._collection_errors += 1
        return self._count_failure()

    def on_collected(self, number: int, collected: Collected) -> list[Decision]:
        """Raises UsageError for a bad mark."""
        worker, rules = self._workers[number], self._rules
        self._restarts.on_imported(worker.assignment.modules)
        worker.state = "working"
        decisions = list(self._collector.take_collection(worker, collected, self._workers.values()))
        if rules.serial:
            return decisions + self._supply_lead(worker)
        if worker.assignment.purpose == "survey":
            return [self._supply.release(worker)]
        if self.halted or (self._collection_errors and not rules.isolated and not rules.continues_after_errors):
            return decisions + self.halt()
        return decisions + self._advance()

    def on_planned(self, lanes: Sequence[Sequence[int]] | None) -> list[Decision]:
        """From the suite's own scheduler; None if the lead died first."""
        self._collector.take_plan(lanes)
        return self._advance()

    def add_unselected(self, found: CollectedTest) -> AddTests:
        """A test that some plugin runs by itself."""
        return AddTests(self._catalog.add_unplaced(found), complete=False)

    def _supply_lead(self, lead: Worker) -> list[Decision]:
        tests, positions = self._catalog.tests, lead.positions
        selected = [positions[each.place] for each in tests if each.place in positions] if self._rules.narrows else None
        given = [self._supply.give_none(lead)] if self.halted else self._supply.give_all(lead)
        return [TellSelection(lead.number, selected, len(tests)), *given]

    # Tests.

    def on_wants_tests(self, number: int, running: int | None) -> list[Decision]:
        worker = self._workers[number]
        if worker.state not in ("working", "waiting") or any(each.number != running for each in worker.holding.tests):
            return []  # its answer is on the way
        worker.state = "waiting"
        worker.in_teardown = worker.needs_hint = running is not None
        return [self._supply.release(worker)] if self.halted else self._answer_waiting()

    def on_returned(self, number: int, tests: Sequence[int], answered: bool) -> list[Decision]:
        """Recalled tests are back. Unless `answered`, the worker's own answer is still to come, and names them too."""
        worker, returned = self._workers[number], set(tests)
        worker.recalled = worker.recalled and not answered
        self._queue.take_back(worker.holding, [test for test in worker.holding.tests if test.number in returned])
        return self._advance()

    def on_test_finished(self, number: int, test: Test, seconds: float, outcome: Outcome) -> list[Decision]:
        worker = self._workers[number]
        if not worker.finished:
            self._restarts.on_progress(worker.slot)
        worker.time_test(seconds)
        worker.in_teardown = worker.needs_hint = False
        if test in worker.holding.tests:  # else a plugin ran it by itself
            self._queue.finish(worker.holding, test)
        if outcome == "good":
            return self._supply.top_up(worker) + self._answer_waiting()
        return self._conclude(test, outcome) + self._advance()

    def on_crash_handled(self, test: Test, run_again: bool) -> list[Decision]:
        self._undecided.remove(test)
        return self._conclude(test, "retry" if run_again else "bad") + self._advance()

    def on_queue_empty(self, number: int) -> bool:
        """A serial lead has run its tests. Returns whether another is to follow it."""
        lead = self._workers[number]
        has_returned_some = lead.holding.batch is not None and bool(lead.holding.batch.tests)
        more_tests = (bool(self._queue) or has_returned_some) and not self.halted
        lead.has_successor = self._state != "over" and (more_tests or not lead.assignment.reports)
        return lead.has_successor

    def _conclude(self, test: Test, outcome: Outcome) -> list[Decision]:
        if outcome == "undecided":
            self._undecided.add(test)
        elif outcome == "retry":
            self._supply.retry(test)
        elif not test.options.quarantine:
            return self._count_failure()
        return []

    def _count_failure(self) -> list[Decision]:
        self._failures += 1
        return self.halt() if 0 < self._rules.maxfail <= self._failures else []

    # The end of a process.

    def on_exit(self, number: int, exit: Exit) -> tuple[Blame | None, list[Decision]]:
        """The one recovery from a death. A test that the process died in has had its `on_test_finished`.

        Whatever else the process was given goes back to the queue, and so to the next process in any slot.
        """
        worker, rules = self._workers.pop(number), self._rules
        self._devices.release(worker.assignment.gpus, worker.assignment.devices)
        blame, decisions = self._blame(worker, exit), list[Decision]()
        if isinstance(blame, BlameTest):
            self._queue.finish(worker.holding, blame.test)
            decisions += self._conclude(blame.test, "bad")
        elif isinstance(blame, FatalImport) and blame.given_up:
            decisions += self._lose_module(worker, blame.module)
        elif exit.how == "clean" and worker.state != "starting" and (rules.serial or not worker.finished):
            for test in list(worker.holding.tests):  # it chose not to run them, and so would the next process
                self._queue.finish(worker.holding, test)
        if worker.collecting:
            self._queue.modules.appendleft(worker.collecting)
        self._queue.leave(worker.holding)
        has_reported = not worker.has_successor and (not exit.died or exit.during == "shutdown")
        if rules.serial and (has_reported or (isinstance(blame, FailedStart) and blame.given_up)):
            decisions += self.halt(for_good=True)
        self._deaths += exit.died
        if rules.max_restarts is not None and self._deaths > rules.max_restarts and not self.halted:
            decisions += [TooManyRestarts(rules.max_restarts), *self.halt()]
        return blame, decisions + self._advance()

    def _blame(self, worker: Worker, exit: Exit) -> Blame | None:
        assignment, restarts, survey = worker.assignment, self._restarts, self._collector.survey
        if exit.how == "stopped":
            return None
        if exit.how == "clean" and (worker.state != "starting" or self._rules.serial or self.halted):
            restarts.on_progress(worker.slot)
            return None
        if exit.died and exit.during == "collect" and worker.state in ("starting", "collecting"):
            if survey and assignment.purpose == "survey" and assignment.modules is None:
                survey.on_death(exit.module)
                return None
            if module := exit.module or worker.collecting or next(iter(assignment.modules or ()), None):
                return restarts.on_death_in_import(worker.slot, exit, module, assignment)
        if worker.state == "starting" or exit.during in ("startup", "collect"):
            failed = restarts.on_failed_start(worker.slot, exit)
            return replace(failed, given_up=True) if worker.number == FIRST_LEAD else failed
        if exit.during == "between tests" and not worker.finished:
            if worker.holding.tests:
                return restarts.on_death_before(worker.holding.tests[0])
            if (failed := restarts.on_failed_start(worker.slot, exit)).given_up:
                return failed
        return None

    def _lose_module(self, worker: Worker, module: str) -> list[Decision]:
        decisions = [] if module in self._lost_modules else self._count_failure()
        self._lost_modules.add(module)
        if self._collector.survey:
            self._collector.survey.skip_module()
        elif worker.collecting:
            decisions.append(self._collector.drop_module(worker, self._workers.values()))
        elif worker.holding.batch and worker.assignment.modules:
            worker.holding.batch.tests.clear()
        return decisions

    # Keeping every slot busy.

    def _advance(self) -> list[Decision]:
        """Answer the workers that wait, and fill the slots that are free."""
        decisions = self._answer_waiting() if self._workers else list(self._collector.end_survey())
        taken = {worker.slot for worker in self._workers.values()}
        for slot in range(self._slots):
            if slot not in taken and (worker := self._next_worker(slot)):
                self._workers[worker.number] = worker
                decisions.append(StartWorker(worker.number, slot, worker.assignment, self._delay(worker)))
        return decisions

    def _next_worker(self, slot: int) -> Worker | None:
        if self._state == "over" or self._restarts.is_given_up(slot):
            return None
        failed_before = bool(self._restarts.backoff(slot))
        worker = None if self.halted else self._starter.for_tests(slot, self._workers.values(), failed_before)
        return worker or (self._starter.for_report() if self._rules.serial else None)

    def _answer_waiting(self) -> list[Decision]:
        workers = self._workers.values()
        waiting = [worker for worker in workers if worker.state == "waiting"]
        if not waiting or self._collector.unplanned is not None:
            return []
        # Lanes start together, or the overlap of their tests would depend on how long each process took to start.
        if self._collector.has_lanes and any(w.state == "starting" and w.number <= self._slots for w in workers):
            return []
        return [decision for worker in waiting for decision in self._supply.answer(worker, workers)]

    def _delay(self, worker: Worker) -> float:
        backoff = self._restarts.backoff(worker.slot)
        if worker.holding.batch and worker.holding.batch.retry:
            return max(self._rules.settings.retry_delay, backoff)
        return self._rules.ramp * worker.slot / self._slots if worker.number <= self._slots else backoff
