"""What follows from the way a worker ended: another try, a lost module, or a seat given up."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from proctor._engine.life import Ending
from proctor._engine.worker import Worker
from proctor._model import verdicts
from proctor._model.summary import Incident

if TYPE_CHECKING:
    from proctor._engine.pool import Pool

_STRIKES = 5  # failed starts in a row after which a seat is given up; a timeout counts twice
_BACKOFF = 0.1  # seconds before the second start; it doubles


class Losses:
    def __init__(self, pool: Pool) -> None:
        self._pool, self.suite, self.stage = pool, pool.suite, pool.stage
        self._strikes: Counter[int] = Counter()  # by seat
        self._import_deaths: Counter[str] = Counter()  # in a row, by module

    def is_given_up(self, seat: int) -> bool:
        return self._strikes[seat] >= _STRIKES

    def backoff(self, seat: int) -> float:
        """Seconds to wait before the seat's next start; 0 unless its last one failed and it is to try again."""
        return _BACKOFF * 2.0 ** (self._strikes[seat] - 1) if 0 < self._strikes[seat] < _STRIKES else 0.0

    def settle(self, worker: Worker, ending: Ending) -> bool:
        """Returns whether the process never got as far as its brief."""
        incident, suite = ending.incident, self.suite
        if ending.how in ("unforked", "stopped"):
            return True
        if worker.ready or worker.listed:
            strikes = self._strikes.pop(worker.seat, 0)
            for module in {*(worker.brief.modules or self._import_deaths)} - suite.lost_modules.keys():
                self._import_deaths.pop(module, None)
            if incident and incident.fatal and not worker.finished_tests and worker.phase != "shutdown":
                self._stumbled(worker, incident, strikes)
            elif (
                incident is None and worker.said_status not in (0, verdicts.NOTHING_COLLECTED) and not worker.explained
            ):
                detail = f"{worker.worker} ended with status {worker.said_status}, though none of its tests failed"
                self.stage.happened(
                    Incident(kind="error", phase="shutdown", detail=detail, worker=worker.worker, fatal=True)
                )
            return False
        if incident and worker.phase == "collect" and (worker.subject or worker.brief.modules):
            return self._died_importing(worker, incident)
        if incident is None:
            if suite.halted:
                return False
            worker.phase = "startup"
            worker.scene.output = worker.output()
            incident = worker.incident(worker.said_status, fatal=False)
        self._failed_to_start(worker, incident)
        return True

    def _stumbled(self, worker: Worker, incident: Incident, strikes: int) -> None:
        """It died with its collection done and no test finished."""
        if not worker.hand.held:
            self._strikes[worker.seat] = strikes + 1
            if self._strikes[worker.seat] >= _STRIKES:
                self.stage.say(f"{worker.worker} is given up: it keeps dying before its first test")
        else:
            self.suite.blame_for_stumbling(worker, worker.hand.held[0], incident)

    def _died_importing(self, worker: Worker, incident: Incident) -> bool:
        suite, brief = self.suite, worker.brief
        if brief.purpose == "survey" and brief.modules is None:
            return False  # the module gets another chance, in a process of its own
        module = incident.subject = incident.module = worker.subject or (brief.modules or [""])[0]
        sought = brief.modules[0] if brief.modules else module  # it may have died in a folder on the way
        deaths = self._import_deaths[sought] = self._import_deaths[sought] + 1
        if brief.purpose == "shared" and deaths > _STRIKES + self._pool.size:
            self._failed_to_start(worker, incident)
            return True
        suite.module_was_fatal(worker, incident)
        # One death may have come from outside, and would cost the run a whole module.
        doubtful = brief.purpose in ("shared", "unit") or incident.signal == "SIGKILL"
        if doubtful and incident.kind != "timeout" and deaths == 1:
            return True
        if suite.first_time("lost", module):
            suite.publish(worker, "lost_module", module, incident.detail)
        suite.lost_modules[module] = incident.detail
        if brief.unit:
            for index in brief.unit.tests:
                suite.cases[index].done = True
            brief.unit.tests.clear()
        self._pool.module_done(brief, [], [])
        return brief.purpose in ("shared", "scout")

    def _failed_to_start(self, worker: Worker, incident: Incident) -> None:
        self._strikes[worker.seat] += 1 + (incident.kind == "timeout")
        incident.fatal = self._strikes[worker.seat] >= _STRIKES
        incident.detail = f"{worker.worker} {incident.detail}{'; given up' if incident.fatal else '; trying again'}"
        if not incident.fatal and self._strikes[worker.seat] > 2:
            incident.report, incident.processes = "", []  # the first and the last tell it all
        self.stage.happened(incident)
        self.stage.say(incident.detail)
