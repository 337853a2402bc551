"""A process with an agent in it: what it says, and which clock that sets."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from proctor._agent import procfs
from proctor._engine import post_mortem
from proctor._engine.catalog import Described
from proctor._engine.connected import Connected
from proctor._engine.supervised import NEVER
from proctor._engine.trial import Trial
from proctor._model import events
from proctor._model.summary import Activity, Attempt, Incident, Phase
from proctor._model.text import shorten, signal_name
from proctor._process.slot import end_processes

if TYPE_CHECKING:
    from proctor._agent.procfs import Identity
    from proctor._engine.suite import Suite

_PLACES = {"startup": "in start-up", "collect": "in collection", "run": "between tests", "shutdown": "in shutdown"}


class Session(Connected):
    """Tests are named by their index in the process's own list."""

    def __init__(self, suite: Suite, worker: str) -> None:
        super().__init__(suite.stage, worker)
        self.suite: Suite = suite
        self.key: int = suite.new_key()
        self.described: list[Described] = []  # what the process has collected
        self.index_of: dict[int, int] = {}  # from the process's own numbering to the catalog's
        self.trial: Trial | None = None  # the test that the process is in
        self.open_trials: dict[int, Trial] = {}
        self.fixture: tuple[str, str] | None = None  # a wide one at work: its name, and "setup" or "teardown"
        self.is_up = False
        self.finished_tests = 0
        self.said_status: int | None = None
        self.said_finished = False
        self.log, self.log_start = "", 0
        self._service_logs: dict[str, str] = {}
        self._whole_due = NEVER
        self._tasks: set[asyncio.Task[None]] = set()
        self.set_clock(self.stage.settings.startup_timeout)

    def output(self) -> dict[str, str]:
        found = dict(self.trial.output) if self.trial else {}
        for name in ("stdout", "stderr"):
            found[name] = shorten(found.get(name, ""), post_mortem.LONGEST_TAIL) + self.captured(name)
        if self.log and not self.trial:
            found[f"the log of {self.worker}"] = post_mortem.tail_of(self.log, self.log_start)
        for log, name in self._service_logs.items():
            found[f"the log of the service {name}"] = post_mortem.tail_of(log)
        return found

    # Start-up and collection.

    def enter(self, phase: Phase, subject: str | None, limit: float) -> None:
        self.phase, self.subject = phase, subject
        self.set_clock(limit)

    def _on_refused(self, reason: str) -> None:
        self.suite.usage_error = self.suite.usage_error or reason
        self._on_finished(4)

    def _on_facts(self, facts: dict[str, Any]) -> None:
        self.suite.learn(facts)

    def _on_junit_file(self, path: str) -> None:
        self.suite.add_junit_file(path)

    def _on_up(self) -> None:
        self.is_up = True
        self.enter("collect", None, self.stage.settings.startup_timeout)

    def _on_collecting(self, module: str | None) -> None:
        if self.phase == "collect":
            self.enter("collect", module, self.stage.settings.startup_timeout)

    def _on_module(self, name: str, module: str | None, outcome: str, facts: dict[str, Any], data: object) -> None:
        self.suite.module_reported(name, outcome, facts)

    def _on_added(self, described: Described) -> None:
        self.described.append(described)

    # Tests.

    def between_tests(self) -> None:
        self.enter("run", None, self.suite.lull_limit)

    def _trial_of(self, local: int) -> Trial:
        if (trial := self.open_trials.get(local)) is None:
            if local not in self.index_of:  # a plugin runs a test that was not selected
                self.index_of[local] = self.suite.add([self.described[local]])[0]
            attempt = Attempt(verdict="not_run", worker=self.worker, pid=self.pid, start=self._elapsed)
            attempt.leaks_alive = len(self.stage.run.leaks.alive)
            trial = self.open_trials[local] = Trial(self.index_of[local], attempt)
        return trial

    def _on_begin(self, local: int, moment: float) -> None:
        self.trial = trial = self._trial_of(local)
        trial.attempt.start = self._moment(moment)
        self.test_began, self.in_debugger, self._whole_due = trial.attempt.start, False, NEVER
        self.children.clear()
        self.enter("setup", self.suite.cases[trial.index].id, self.suite.lull_limit)

    def _on_phase(self, local: int, phase: Phase) -> None:
        self.trial = trial = self._trial_of(local)
        case = self.suite.cases[trial.index]
        self.phase, self.subject, self.fixture = phase, case.id, None
        if phase == "teardown":
            trial.tore_down = True
        limit, for_whole_test = self.suite.limit_for(case, phase)
        self.set_clock(limit)
        if for_whole_test and limit:
            self.due = self._whole_due = self.due if phase == "setup" or self._whole_due == NEVER else self._whole_due

    def _on_lull(self) -> None:
        self.set_clock(max(self.limit, self.suite.lull_limit) if self.limit and self.suite.lull_limit else 0)

    def _on_fixture(self, name: str, stage: str | None) -> None:
        if stage is None and self.fixture and self.fixture[1] == "setup":
            self.suite.fixture_was_survived(self.fixture[0])
        self.fixture = (name, stage) if stage else None
        if stage == "teardown" and self.phase != "shutdown":  # it is not the last test's time
            self.set_clock(max(self.limit, self.suite.general_limit) if self.limit and self.suite.general_limit else 0)

    def _on_passed(self, local: int, when: str, times: tuple[float, ...], identity: object) -> None:
        trial = self._trial_of(local)
        trial.passed(when, times[0])
        trial.sent.append((when, times, identity))

    def _on_report(self, local: int, when: Phase, outcome: str, facts: dict[str, Any], data: dict[str, Any]) -> None:
        trial, seconds = self._trial_of(local), data.get("duration")
        when = when if when in ("setup", "teardown") else "call"
        trial.report(when, outcome, seconds if isinstance(seconds, float) else 0.0, facts, self.stage.text)
        trial.sent.append(data)

    def _on_finish(self, local: int, moment: float, whole: bool, usage: list[float] | None) -> None:
        trial = self.open_trials.pop(local, None)
        if trial is not None:
            if not whole:
                self.cut_short(trial)
            if usage:
                waited = usage[1] + sum(waited for _, waited in self.children.values())
                trial.attempt.cpu, trial.attempt.cpu_wait = round(usage[0], 3), round(waited, 3)
            self.finished_tests += 1
            self.conclude(trial, whole)
        if not self.open_trials:
            self.trial = self.test_began = self.fixture = None
            self.between_tests()

    def cut_short(self, trial: Trial) -> None:
        trial.cut_short(self.phase)
        trial.attempt.duration = self.stage.run.elapsed() - trial.attempt.start

    def conclude(self, trial: Trial, whole: bool, fate: tuple[Any, ...] | None = None) -> None:
        if self.children:
            told = {each.pid for each in trial.attempt.activities}
            trial.attempt.activities += (each for each, _ in self.children.values() if each.pid not in told)
            self.children.clear()
        self.suite.conclude(self, trial, whole, fate)

    def _on_debugger(self, entered: bool) -> None:
        self.in_debugger = entered
        if not entered:
            self._whole_due = max(self._whole_due, self.due)

    def _on_warning(self, warning: tuple[Any, ...]) -> None:
        self.suite.warned(warning)

    def _on_junit(self, kind: str, name: str, value: str) -> None:
        pair, properties = (self.stage.text(name), self.stage.text(value)), self.stage.step.junit.properties
        if kind == "suite" or self.trial is None:
            properties += [pair] * (pair not in properties)
        elif kind == "attribute":
            self.trial.attempt.xml_attributes[pair[0]] = pair[1]
        else:
            self.trial.attempt.properties.append(pair)

    def _on_error(self, detail: str, report: str) -> None:
        subject = self.subject
        self.stage.happened(
            Incident(
                kind="error",
                phase="teardown",
                subject=subject,
                detail=detail,
                report=report,
                worker=self.worker,
                fatal=True,
            )
        )

    # Child processes.

    def _on_owned(self, identity: Identity, owner: str | None) -> None:
        if len(self.owners) > 4096:
            self.owners = {each: name for each, name in self.owners.items() if procfs.is_alive(each)}
        self.owners[identity] = owner

    def _on_leak(self, owner: str | None, identities: list[Identity]) -> None:
        def find() -> list[procfs.Stat]:
            return procfs.families(self.slot.tree(), lambda each: each.identity in doomed)

        async def end() -> None:
            self.set_clock(0)
            await end_processes(find, self.stage.grace)
            self.stage.run.leaks.refresh()
            self.now = self.stage.engine.signals.now()
            self.set_clock(limit)
            self.send("answer")

        doomed, limit = set(identities), self.limit
        doomed.update(each.identity for each in find())
        self.stage.run.leaks.report(self.stage, self.worker, owner, "teardown", find())
        if self.stage.settings.leaks in ("kill", "fail"):
            self._tasks = {asyncio.create_task(end())}

    def _on_child_died(self, program: str, number: int) -> None:
        self._child_crashed(f"its child {program} died of {signal_name(number)}", signal_name(number))

    def _child_crashed(self, detail: str, name: str | None) -> None:
        module = self.suite.cases[self.trial.index].module if self.trial else ""
        self.stage.happened(
            Incident(
                kind="crash",
                phase=self.phase,
                subject=self.subject,
                detail=detail,
                signal=name,
                module=module,
                worker=self.worker,
            )
        )

    def _on_seen(self, what: str, moment: float, facts: dict[str, Any]) -> None:
        at, log = self._moment(moment), facts.get("log")
        facts = {key: self.stage.text(value) if isinstance(value, str) else value for key, value in facts.items()}
        self.stage.run.record(events.Observed(what, at, self.trial.index if self.trial else None, facts))
        name = str(facts.get("name", ""))
        if what == "child-crash":
            self._child_crashed(str(facts.get("detail") or f"its child {name} crashed"), facts.get("signal"))
        elif what == "service-up" and log:
            self._service_logs[log] = name
        elif what == "service-down":
            self._service_logs.pop(str(log), None)
        if self.trial and what in ("span", "process", "service-down"):
            seconds = float(facts.get("duration") or 0)
            kind: Any = what.removesuffix("-down")
            start, outcome = round(at - seconds, 6), str(facts.get("outcome") or "")
            self.trial.add(
                Activity(
                    kind=kind, name=name, start=start, duration=round(seconds, 6), pid=facts.get("pid"), outcome=outcome
                )
            )

    # The end.

    def _on_stopping(self, kind: str, reason: str, status: int | None) -> None:
        self.saw_interrupt = self.saw_interrupt or kind == "interrupt"
        self.suite.runner_stops(self, kind, reason, status)

    def _on_done(self) -> None:
        if self.phase != "shutdown":
            self.trial = self.test_began = None
            self.enter("shutdown", None, 60.0 if (limit := self.stage.settings.shutdown_timeout) is None else limit)

    def _on_finishing(self, status: int) -> None:
        self._on_done()
        self.said_status = status

    def _on_finished(self, status: int) -> None:
        self._on_finishing(status)
        self.said_finished = True

    def doing(self) -> str:
        if self.fixture:
            return f"the fixture {self.fixture[0]} in its {self.fixture[1]}"
        if self.subject:
            return f"{shorten(self.subject, 200)} in {'collection' if self.phase == 'collect' else self.phase}"
        who = self.stage.job.runner if self.worker == "main" else self.worker
        return f"{who} {_PLACES.get(self.phase, self.phase)}"
