"""A worker, as the supervisor sees it: what it collected, and the tests that it holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from proctor._engine.catalog import Described
from proctor._engine.schedule import Hand
from proctor._engine.session import Session
from proctor._engine.trial import Trial
from proctor._engine.units import Unit
from proctor._model import events

if TYPE_CHECKING:
    from proctor._engine.pool import Pool

_AHEAD = 0.05  # seconds' worth of quick tests that a worker holds, so that it need not ask for each
_MOST_AHEAD = 128
_SLOW = 0.2  # seconds a test, from which asking costs nothing worth saving


@dataclass
class Brief:
    """What a process is started for.

    shared: collect everything, and take shared units. unit: run one unit of known tests. module: collect one module,
    add its tests to the selection, and run them. scout: list the modules. survey: collect, and run nothing.
    """

    purpose: Literal["shared", "unit", "module", "scout", "survey"]
    modules: list[str] | None = None
    unit: Unit | None = None
    gpus: int = 0
    devices: list[str] = field(default_factory=list)


class Worker(Session):
    def __init__(self, pool: Pool, seat: int, brief: Brief) -> None:
        super().__init__(pool.suite, f"gw{seat}")
        self.pool, self.seat, self.brief = pool, seat, brief
        self.hand = Hand(((brief.gpus, seat), (brief.gpus, None)) if brief.purpose == "shared" else (), brief.unit)
        self.local_of: dict[int, int] = {}
        self.node: tuple[dict[str, Any], str | None] | None = None  # its workerinput and base temp directory
        self.workeroutput: dict[str, Any] | None = None
        self.listed: tuple[list[str], bool] | None = None
        self.deselected: list[str] = []
        self.troubled_modules: list[str] = []  # of a survey of the whole suite
        self.ready = self.hungry = self.released = self.recalled = False
        self.explained = False  # it has given a reason for a status other than 0
        self.held_back: list[tuple[object, ...]] | None = None  # its records, where they are shown as one group
        self._hinted = False
        self._pace: float | None = None

    @property
    def owner(self) -> object:
        return (self.stage.job.round, self.worker)

    def give_orders(self) -> None:
        """Called when it has connected, and again when the lead has configured its node."""
        if self.channel and self.node:
            brief = self.brief
            self.now = self.stage.engine.signals.now()
            self.set_clock(self.stage.settings.startup_timeout)
            orders = self.suite.orders(
                self,
                self.owner,
                role="scout" if brief.purpose == "scout" else "worker",
                workerinput=self.node[0],
                basetemp=self.node[1],
                selected_elsewhere=brief.purpose == "unit",
                preload=[] if self.suite.forks else list(self.stage.settings.preload),
            )
            self.send("orders", orders | ({} if brief.modules is None else {"modules": brief.modules}))
        elif self.channel:
            self.set_clock(0)  # it is the lead that is slow

    def may_nap(self) -> bool:
        return self._pace is not None and len(self.hand.held) * self._pace > _AHEAD / 3 and len(self.hand.held) > 8

    def is_expected_to_move(self) -> bool:
        return not (self.hungry and self.trial is None) and bool(self.node)

    # Collection.

    def _on_listed(self, modules: list[str], whole_suite: bool) -> None:
        self.listed = modules, whole_suite

    def _on_module(self, name: str, module: str | None, outcome: str, facts: dict[str, Any], data: object) -> None:
        self.explained = self.explained or outcome == "failed"
        if self.brief.purpose == "survey" and self.brief.modules is None and outcome != "passed":
            self.troubled_modules.append(module or name)  # it may be another module's doing
        elif self.suite.module_reported(name, outcome, facts):
            self.suite.publish(self, "module", data)

    def _on_collected(self, found: list[Described], deselected: list[str]) -> None:
        self.described, self.deselected, self.ready = found, deselected, True
        self.between_tests()
        self.pool.welcome(self)
        self.index_of = {local: index for index, local in self.local_of.items()}

    # Tests.

    @property
    def queued(self) -> int:
        """How many tests it holds beyond the one that it is in."""
        return len(self.hand.held) - bool(self.trial and self.hand.held and self.hand.held[0] == self.trial.index)

    def _on_ask(self) -> None:
        if not self.queued and not self.released:  # else what it asks for is on its way
            self.hungry, self._hinted = True, False
            self.feed()

    def feed(self) -> None:
        """Answer a worker that has asked: with tests, with the end, or with a hint of what it is waiting for."""
        schedule = self.pool.schedule
        if self.pool.awaits_start:
            return self.set_clock(0)
        while self.hungry:
            upcoming = None if self.suite.halted else schedule.peek(self.hand)
            if upcoming is None and not self.suite.halted:
                upcoming = self.pool.steal_for(self)
            if upcoming is None:
                return self.release()
            if self.hand.unit and self.hand.unit.tests and upcoming not in self.local_of:
                self.suite.abandon(self.hand.unit.tests.popleft())
            elif not self._deal(asked=True):
                return self._keep_waiting(upcoming)
        return None

    def _keep_waiting(self, upcoming: int) -> None:
        if self.trial is None:
            self.set_clock(0)
        elif not self._hinted:
            self._hinted = True
            self.send("hint", self.local_of.get(upcoming, self.local_of[self.trial.index]))

    def _deal(self, asked: bool) -> bool:
        unit, cases = self.hand.unit, self.suite.cases
        if unit is None:
            return False
        ahead = 0 if self._pace is None or self._pace >= _SLOW else max(1, min(_MOST_AHEAD, int(_AHEAD / self._pace)))
        ahead = ahead if unit.divisible else _MOST_AHEAD
        if not asked and self.queued > ahead // 2:
            return False
        dealt = self.pool.schedule.deal(self.hand, max(asked, ahead - self.queued), asked)
        known = next((at for at, index in enumerate(dealt) if index not in self.local_of), len(dealt))
        self.pool.schedule.take_back(self.hand, dealt[known:])
        if not (dealt := dealt[:known]):
            return False
        self.stage.run.record(events.Held(self.worker, dealt))
        self.released = unit.own and not unit.tests
        may_retry = [self.local_of[index] for index in dealt if cases[index].retries_left]
        self.send("run", [self.local_of[index] for index in dealt], may_retry, self.released)
        self._moved()
        return True

    def _moved(self) -> None:
        """It has been answered, so it owes a move."""
        if self.hungry and self.trial is None:
            self.now = self.stage.engine.signals.now()
            self.between_tests()
        self.hungry = False

    def release(self) -> None:
        """It gets no further test, and gives back those that it has not begun."""
        self.released = True
        self.send("revoke", True)
        self._moved()

    def recall(self) -> None:
        """Take back its queue: at once if it is still in a test's body, as it reads this before it picks again."""
        running = self.trial
        self.recalled = True
        self.send("revoke", False)
        self.pool.soon(lambda: self._claim_queue(running))

    def _claim_queue(self, running: Trial | None) -> None:
        self.catch_up()
        if (
            self.recalled
            and running
            and self.trial is running
            and not running.tore_down
            and self.channel
            and self.channel.all_sent
        ):
            self.pool.schedule.take_back(self.hand, list(self.hand.held)[1:])
            self.pool.work_changed()

    def _on_returned(self, tests: list[int]) -> None:
        self.recalled = False
        held = set(self.hand.held)
        self.pool.schedule.take_back(self.hand, [index for local in tests if (index := self.index_of[local]) in held])
        self.pool.work_changed()

    def conclude(self, trial: Trial, whole: bool, fate: tuple[Any, ...] | None = None) -> None:
        if trial.index in self.hand.held:
            self.hand.held.remove(trial.index)
        self.explained = self.explained or trial.attempt.verdict == "failed"
        seconds = max(trial.attempt.duration, 0.0) + 0.0003  # the runner's own work for a test
        self._pace = seconds if self._pace is None else max(seconds, 0.8 * self._pace + 0.2 * seconds)
        super().conclude(trial, whole, fate)

    def _on_finish(self, local: int, moment: float, whole: bool, usage: list[float] | None) -> None:
        super()._on_finish(local, moment, whole, usage)
        if self.hungry:
            self.set_clock(0)
        elif self.hand.held and not (self.released or self.recalled or self.suite.halted):
            self._deal(asked=False)
        self.pool.feed_the_hungry()

    # The end.

    def _on_stopping(self, kind: str, reason: str, status: int | None) -> None:
        self.explained = True
        if kind == "internal" and not self.is_up:
            return  # a failed start, which its status will show
        if not self.stage.engine.interrupted:
            self.suite.relay.add("stopped", kind, reason, status)
            self.pool.statuses.append(status or 0)
        super()._on_stopping(kind, reason, status)

    def _on_output(self, workeroutput: dict[str, Any]) -> None:
        self.workeroutput = workeroutput
