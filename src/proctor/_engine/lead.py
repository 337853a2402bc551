"""The lead, as the supervisor sees it, and its successors."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from proctor._engine.catalog import Described
from proctor._engine.life import Ending, live
from proctor._engine.live_view import live_lines
from proctor._engine.pool import Pool
from proctor._engine.session import Session
from proctor._model import events, verdicts

if TYPE_CHECKING:
    from proctor._engine.suite import Suite

_GATHER = 0.03  # seconds for which records are gathered before the lead is woken
_FAILED_STARTS = 3  # of successors in a row


class Lead(Session):
    def __init__(self, suite: Suite, generation: int) -> None:
        super().__init__(suite, "main")
        self.generation = generation
        self.pool: Pool | None = None
        self.pool_task: asyncio.Task[None] | None = None
        self.own: list[int] = []  # the tests that it is to run itself
        self.replaying = bool(generation)
        self._waiting = False
        self._shows_live = False
        self._timer: asyncio.TimerHandle | None = None
        self._ask_again = 0.0
        suite.relay.position, suite.relay.changed = 0, self._relay_changed

    @property
    def owner(self) -> object:
        return (self.stage.job.round, "main")

    def give_orders(self) -> None:
        job, settings = self.stage.job, self.stage.settings
        workers = settings.workers
        if job.order is not None and (len(job.order) > 1 or not workers):
            workers = len(job.order) if len(job.order) > 1 else 0
        orders = self.suite.orders(
            self,
            self.owner,
            role="lead",
            workers=workers,
            dist=settings.dist,
            cpus=self.stage.step.cpus,
            isolated=settings.isolate != "none",
            narrows=self.suite.selection.narrows,
            lists_only=job.list_only,
            successor=self.generation,
            elapsed=self.stage.run.elapsed() - self.stage.step.start,
        )
        if workers in ("auto", "logical") and settings.cpus:
            orders["workers"] = self.stage.step.cpus
        self.send("orders", orders)

    def may_nap(self) -> bool:
        return self.finished_tests > 20 and self.phase != "shutdown" and self.pool is None

    def is_expected_to_move(self) -> bool:
        return not self._waiting

    def _on_up(self) -> None:
        super()._on_up()
        if self.suite.facts["workers"]:
            self._start_pool(self.suite.facts["workers"], None)

    def _on_collected(self, found: list[Described], deselected: list[str]) -> None:
        suite, self.described = self.suite, found
        local_of = suite.recognise(found) if suite.selected else dict(enumerate(suite.select(found)))
        self.index_of = {local: index for index, local in local_of.items()}
        pending = [index for index, case in enumerate(suite.cases) if not case.done] if self.stage.step.gated else []
        for index in pending:
            if index not in local_of:
                suite.abandon(index)
        pending = suite.refuse_impossible(index for index in pending if index in local_of)
        self.own = [
            index for index in pending if not suite.cases[index].needs_own_process and index not in suite.deferred
        ]
        self.stage.run.record(events.Held(self.worker, self.own))
        selected = [local_of[index] for index in sorted(local_of)] if suite.selection.narrows else None
        untouched = not self.stage.step.gated or (not self.generation and len(self.own) == len(suite.cases))
        may_retry = [local_of[index] for index in self.own if suite.cases[index].retries_left]
        self.send("answer", selected, None if untouched else [local_of[index] for index in self.own], may_retry)
        self.between_tests()

    def _on_delegate(self) -> None:
        """Its own tests are done. Those that need a fresh process come now, when its fixtures are out of their way."""
        left = [index for index, case in enumerate(self.suite.cases) if not case.done]
        left = [index for index in left if self.suite.cases[index].needs_own_process or index in self.suite.deferred]
        self.send("answer", bool(left))
        if left:
            self.suite.relay.position = self.suite.relay.size
            self._start_pool(1, left)

    def _start_pool(self, size: int, tests: list[int] | None) -> None:
        self.between_tests()
        self.replaying = self.suite.relay.flowing = True
        self.pool = Pool(self.suite, self, size)
        self.pool_task = asyncio.create_task(self.pool.run(tests))
        self.stage.say = self._say

    def _say(self, text: str) -> None:
        """While the lead has the terminal's cursor, notices go through it."""
        if self.channel and self.replaying and self.stage.job.output == "inherit":
            line = "".join(char if char.isprintable() else repr(char)[1:-1] for char in self.stage.text(text))
            self.suite.relay.add("say", f"proctor: {line}")
        else:
            self.stage.run.console.say(text)

    def _on_more(self, wants_to_stop: bool, shows_live: bool) -> None:
        self._waiting, self._shows_live = True, shows_live
        self.set_clock(0)
        if wants_to_stop:
            self.suite.halt()
        relay = self.suite.relay
        if relay.position < relay.size or not relay.flowing:
            self._relay_changed(urgent=not relay.flowing or bool(self.pool and self.pool.awaits_lead))

    def _relay_changed(self, urgent: bool) -> None:
        if self._waiting and urgent:
            self._answer()
        elif self._waiting and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_GATHER, self._answer)

    def tick(self) -> None:
        if self._shows_live and self.now > self._ask_again:
            self._relay_changed(urgent=True)

    def _answer(self) -> None:
        relay = self.suite.relay
        if self._timer:
            self._timer.cancel()
        self._waiting, self._timer = False, None
        self.now = self.stage.engine.signals.now()
        self._ask_again = self.now + 0.15
        chunk = relay.read()
        self.replaying = relay.flowing or relay.position < relay.size
        lines = live_lines(self.pool.workers.values()) if self.pool and self._shows_live else []
        self.send("answer", chunk, lines, not self.replaying)
        self.between_tests()

    def _on_node(self, key: int, workerinput: dict[str, Any], basetemp: str | None) -> None:
        if self.pool:
            self.pool.node_configured(key, workerinput, basetemp)

    def _on_done(self) -> None:
        super()._on_done()
        self._waiting = False
        if self.pool:
            self.suite.halt()


async def run_leads(suite: Suite) -> None:
    """Run the lead; after a serial one has died, a successor goes on after the culprit."""
    stage, generation, failed_starts = suite.stage, 0, 0
    while True:
        lead = Lead(suite, generation)
        attached, devices = stage.job.output != "log", suite.devices.variables(suite.devices.all)
        launch = stage.surroundings.launch(suite.argv, lead.owner, stage.log, attached, devices)
        ending = await live(lead, launch, lead.owner, forked=stage.job.forked and suite.forks)
        suite.relay.changed = lambda urgent: None
        if ending.how == "unforked":
            continue
        stage.step.runner_status = lead.said_status or verdicts.GREEN
        stage.step.reported = lead.said_finished and not (lead.pool and lead.replaying)
        before_tests = ending.incident is not None and lead.phase in ("startup", "collect")
        failed_starts = failed_starts + 1 if before_tests and lead.subject is None else 0
        goes_on = _settle(lead, ending, failed_starts)
        if lead.pool and lead.pool_task:
            lead.pool.lose_lead()
            await lead.pool_task
            return
        if not goes_on or stage.stopping:
            return
        await asyncio.sleep(0.2 * failed_starts)
        generation += 1


def _settle(lead: Lead, ending: Ending, failed_starts: int) -> bool:
    """Record what is left to record of a lead's end. Returns whether a successor could get any further."""
    suite, incident = lead.suite, ending.incident
    if incident is None or lead.phase == "shutdown":
        return False
    if lead.phase == "collect" and lead.subject is not None and lead.subject not in suite.lost_modules:
        suite.lost_modules[lead.subject] = incident.detail
        suite.module_was_fatal(lead, incident)
        return True
    if lead.phase in ("startup", "collect"):
        goes_on = lead.generation > 0 and 0 < failed_starts < _FAILED_STARTS
        incident.fatal = not goes_on
        lead.stage.happened(incident)
        return goes_on
    if lead.replaying:
        return False
    waiting = [index for index in lead.own if not suite.cases[index].done and index not in suite.deferred]
    if incident.fatal and not lead.finished_tests:
        if not waiting:
            return lead.trial is not None
        suite.blame_for_stumbling(lead, waiting[0], incident)
    return True
