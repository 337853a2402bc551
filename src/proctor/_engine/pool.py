"""A pool of seats, each running one worker process after another until no work is left."""

from __future__ import annotations

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from proctor._engine import isolation
from proctor._engine.catalog import Described
from proctor._engine.life import live
from proctor._engine.losses import Losses
from proctor._engine.schedule import Schedule
from proctor._engine.units import Unit, own_units, shared_units
from proctor._engine.worker import Brief, Worker
from proctor._model import verdicts
from proctor._model.text import clean
from proctor._store import durations

if TYPE_CHECKING:
    from proctor._engine.lead import Lead
    from proctor._engine.session import Session
    from proctor._engine.suite import Suite


class Pool:
    def __init__(self, suite: Suite, lead: Lead, size: int) -> None:
        self.suite, self.stage, self.size = suite, suite.stage, size
        self.schedule = Schedule(suite.cases)
        self.modules: deque[str] = deque()  # that wait to be collected and run, each in its own process
        self.uncollected = 0
        self.statuses: list[int] = []  # with which workers stopped the run
        self._lead: Lead | None = lead
        self._isolated = suite.settings.isolate != "none"
        self.workers: dict[int, Worker] = {}
        self._busy = 0
        self._changed = asyncio.Event()
        self._losses = Losses(self)
        self._latest_node: dict[str, Any] | None = None
        suite.on_retry, suite.on_halt, suite.publish = self._retry, self._halt, self._publish

    async def run(self, tests: list[int] | None) -> None:
        """Run these tests for a serial lead, or else the whole suite."""
        suite = self.suite
        try:
            if tests is not None:
                fresh = [index for index in tests if index in suite.deferred]
                self.schedule.add(own_units(suite.cases, fresh, each_test=True))
                self.schedule.add(
                    shared_units(suite.cases, [each for each in tests if each not in suite.deferred], "load", [], {})
                )
            elif self._isolated:
                await isolation.prepare(self)
            await asyncio.gather(*map(self._serve, range(self.size)))
        finally:
            if self.stage.engine.signals.stop:
                suite.relay.add("stopped", "interrupt", "KeyboardInterrupt", verdicts.INTERRUPTED)
            suite.relay.end()
        step = self.stage.step
        if self._lead is None:
            step.runner_status = verdicts.worst([step.runner_status, *self.statuses])

    # Seats.

    async def _serve(self, seat: int) -> None:
        while not self._losses.is_given_up(seat) and not self._over:
            if (brief := self._next_brief(seat)) is not None:
                await self._employ(seat, brief)
            elif self._busy:
                self._changed.clear()
                await self._changed.wait()
            else:
                break
        self._changed.set()

    @property
    def _over(self) -> bool:
        return self.suite.halted or self.stage.stopping or bool(self.suite.usage_error)

    def _next_brief(self, seat: int) -> Brief | None:
        def with_devices(brief: Brief) -> Brief | None:
            devices = self.suite.devices.claim(brief.gpus)
            brief.devices = devices or []
            return None if devices is None else brief

        schedule = self.schedule
        wanted = schedule.shared_kinds()
        starting = Counter(each.brief.gpus for each in self.workers.values() if each.hand.kinds and not each.ready)
        counts = {
            gpus for (gpus, lane), more in wanted.items() if lane == seat or (lane is None and more > starting[gpus])
        }
        # A seat that failed to start tries on though no work is left, so that the verdict does not hang on timing.
        if not self._isolated and (not self.suite.selected or self._losses.backoff(seat)):
            counts.add(0)
        if 0 in counts and (brief := with_devices(Brief("shared"))):
            return brief
        for gpus in [0, None, *sorted(filter(None, schedule.own), reverse=True)]:
            if gpus is None:
                if self.modules and (brief := with_devices(Brief("module", [self.modules[0]]))):
                    self.modules.popleft()
                    return brief
            elif (queue := schedule.own[gpus]) and (brief := with_devices(Brief("unit", gpus=gpus))):
                brief.unit = queue.popleft()
                brief.modules = [self.suite.cases[brief.unit.tests[0]].module]
                return brief
        return next(
            filter(None, (with_devices(Brief("shared", gpus=gpus)) for gpus in sorted(counts - {0}, reverse=True))),
            None,
        )

    async def run_errand(self, brief: Brief, avoid: Sequence[str] = ()) -> Worker | None:
        """Before the seats are at work: run a process that runs no test. None if there is no going on."""
        while not self._losses.is_given_up(0) and not self._over:
            brief.devices = self.suite.devices.claim(0) or []
            known, self.suite.lost_modules = self.suite.lost_modules, self.suite.lost_modules | dict.fromkeys(avoid, "")
            worker, again = await self._employ(0, brief)
            self.suite.lost_modules = known | {k: v for k, v in self.suite.lost_modules.items() if k not in avoid}
            if not again:
                return None if self._over else worker
        return None

    async def _employ(self, seat: int, brief: Brief) -> tuple[Worker, bool]:
        """Run one process to its end. Returns it, and whether its brief is still to be done."""
        suite, stage = self.suite, self.stage
        worker = self.workers[seat] = Worker(self, seat, brief)
        self._busy += 1
        self.schedule.hands.append(worker.hand)
        self._request_node(worker)
        marks = (
            stage.run.console.group_marks(clean(brief.modules[0]))
            if self._isolated and brief.modules and brief.purpose != "survey"
            else None
        )
        worker.held_back = [] if marks else None
        alone = self.size == 1 and stage.job.output != "log"
        log = (
            stage.log
            if alone or not suite.facts.get("captures", True)
            else stage.log_file(worker.worker) or "/dev/null"
        )
        env = {
            **suite.facts.get("environment", {}),
            **suite.devices.variables(brief.devices),
            "PYTEST_XDIST_WORKER": worker.worker,
            "PYTEST_XDIST_WORKER_COUNT": str(self.size),
            "PYTEST_XDIST_TESTRUNUID": suite.facts.get("uid") or suite.uid,
        }
        launch = stage.surroundings.launch(suite.argv, worker.owner, log, alone, env)
        ending = await live(
            worker, launch, worker.owner, forked=suite.forks and (brief.purpose != "shared" or stage.job.forked)
        )
        del self.workers[seat]
        suite.devices.release(brief.gpus, brief.devices)
        again = self._losses.settle(worker, ending)
        self.schedule.leave(worker.hand)
        if again and brief.purpose == "module" and brief.modules:
            self.modules.appendleft(brief.modules[0])
        if marks and worker.held_back:
            for record in [("say", marks[0]), *worker.held_back, ("say", marks[1])]:
                suite.relay.add(*record)
        error = ending.incident and ending.incident.detail
        suite.relay.add("down", worker.key, worker.workeroutput if ending.how == "clean" else None, error, worker.is_up)
        self.work_changed()
        if not self._over:
            await asyncio.sleep(self._losses.backoff(seat))
        self._busy -= 1
        self._changed.set()
        return worker, again

    # The lead.

    @property
    def awaits_lead(self) -> bool:
        return any(worker.node is None for worker in self.workers.values())

    @property
    def awaits_start(self) -> bool:
        """Where each worker has its own order, they start together, or their overlap would depend on start-up."""
        lined_up = self.suite.selection.lanes and not self.suite.halted
        return bool(lined_up) and any(not each.ready and each.key <= self.size + 1 for each in self.workers.values())

    def _request_node(self, worker: Worker) -> None:
        if self._lead:
            self.suite.relay.add("node", worker.key, worker.worker, urgent=True)
        else:
            self._improvise_node(worker)

    def node_configured(self, key: int, workerinput: dict[str, Any], basetemp: str | None) -> None:
        self._latest_node = workerinput
        for worker in self.workers.values():
            if worker.key == key:
                worker.node = workerinput, basetemp
                worker.give_orders()

    def lose_lead(self) -> None:
        """The lead is gone. If it died, the workers go on, and proctor's own report stands in for its."""
        self._lead = None
        if self._latest_node is None:
            self.suite.halt()
        for worker in self.workers.values():
            if worker.node is None:
                self._improvise_node(worker)

    def _improvise_node(self, worker: Worker) -> None:
        if self._latest_node and not self.suite.halted:
            self.node_configured(worker.key, self._latest_node | {"workerid": worker.worker}, None)
        else:
            worker.dismiss()

    def _publish(self, session: Session, *record: object) -> None:
        if isinstance(session, Worker) and session.held_back is not None:
            session.held_back.append(record)
        else:
            self.suite.relay.add(*record)

    # Work.

    def welcome(self, worker: Worker) -> None:
        """A worker has collected, and is ready."""
        suite, brief, found = self.suite, worker.brief, worker.described
        suite.relay.add("ready", worker.key, [test[0] for test in found])
        if brief.purpose == "shared" and not suite.selected:
            worker.local_of = dict(enumerate(self.fix_selection(found, worker.deselected)))
            self._plan_shared()
        elif brief.purpose == "shared":
            worker.local_of = suite.recognise(found)
        elif brief.purpose == "module":
            indexes = suite.add(found)
            worker.local_of = {index: local for local, index in enumerate(indexes)}
            self.module_done(brief, [test[0] for test in found], worker.deselected)
            units = own_units(suite.cases, suite.refuse_impossible(indexes), suite.settings.isolate == "test")
            if first := next((unit for unit in units if not unit.gpus), None):
                units.remove(first)
                worker.hand.unit = first
                self.schedule.note_constraints(first)
            self.schedule.add(units, first=True)
        elif brief.unit and brief.modules:
            worker.local_of = suite.recognise(found, suite.tests_in(brief.modules[0]))
        self.work_changed()

    def fix_selection(self, found: list[Described], deselected: list[str]) -> list[int]:
        chosen = self.suite.select(found)
        left_out = [found[index][0] for index in sorted(set(range(len(found))).difference(chosen))]
        self.suite.relay.add("selected", [found[index][0] for index in chosen], deselected + left_out, True)
        return chosen

    def module_done(self, brief: Brief, ids: list[str], deselected: list[str]) -> None:
        if brief.purpose == "module":
            self.uncollected -= 1
            self.suite.relay.add("selected", ids, deselected, not self.uncollected)

    def _plan_shared(self) -> None:
        suite = self.suite
        if (
            any(each.verdict == "failed" for each in self.stage.step.modules)
            and not suite.facts["goes_on_after_errors"]
        ):
            self.statuses.append(verdicts.INTERRUPTED)
            return suite.halt()
        keeps_order = suite.facts.get("orders_tests") or self.stage.job.order is not None or self.size == 1
        indexes = suite.refuse_impossible(range(len(suite.cases)))
        seconds = {} if keeps_order else durations.load()
        return self.schedule.add(
            shared_units(suite.cases, indexes, suite.facts["dist"], suite.selection.lanes, seconds)
        )

    def _retry(self, index: int) -> None:
        self.schedule.add([Unit(deque([index]), own=True, gpus=self.suite.cases[index].gpus)], first=True)
        self._changed.set()

    def _halt(self) -> None:
        for worker in self.workers.values():
            if worker.ready:
                worker.release()
        self._changed.set()

    def soon(self, action: Callable[[], None]) -> None:
        asyncio.get_running_loop().call_soon(action)

    def work_changed(self) -> None:
        self.feed_the_hungry()
        self._changed.set()

    def feed_the_hungry(self) -> None:
        for worker in self.workers.values():
            if worker.hungry:
                worker.feed()

    def steal_for(self, thief: Worker) -> int | None:
        """Have the worker with the longest queue give it back. Returns a test that may come of it."""
        victims = [
            each
            for each in self.workers.values()
            if each is not thief and (unit := each.hand.unit) and unit.divisible and unit.kind in thief.hand.kinds
            if len(each.hand.held) > 1 and not each.released
        ]
        if not victims:
            return None
        victim = max(victims, key=lambda each: len(each.hand.held))
        if not victim.recalled:
            victim.recall()
        return victim.hand.held[-1]
