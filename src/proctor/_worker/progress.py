"""Follows what an agent says: what its process is doing, which clock that sets, and how each test goes."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec.structs import replace

from proctor._model.overrides import NO_OPTIONS
from proctor._model.summary import Activity, Attempt, Incident
from proctor._model.text import shorten
from proctor._os import processes
from proctor._os.processes import Identity
from proctor._protocol import commands, messages
from proctor._protocol.replay import MissingReport
from proctor._schedule.catalog import Test
from proctor._worker import events
from proctor._worker.attempts import RunningTest
from proctor._worker.clock import Clock, Limits, Now
from proctor._worker.leaks import Leaks
from proctor._worker.output import Output
from proctor._worker.states import Closing, Collecting, Idle, Replaying, Running, Starting, State

_SKEW = 5.0  # seconds by which an agent's clock may differ from ours before it is taken for faked
_MOST_OWNERS = 4096  # before those of dead processes are forgotten
_PLACES = {"startup": "in start-up", "collect": "in collection", "run": "between tests", "shutdown": "in shutdown"}
_ACTIVITIES: dict[str, Literal["span", "process", "service"]] = {
    "span": "span",
    "process": "process",
    "service-down": "service",
}


class Progress:
    def __init__(self, name: str, limits: Limits, leaks: Leaks, output: Output, now: Now) -> None:
        self.state: State = Starting()
        self.fixture: messages.FixtureStarted | None = None  # a longer-lived one that is being set up or torn down
        self.clock = Clock()
        self.limits = limits
        self.is_waiting = False  # for the supervisor, so its clock is off
        self.in_debugger = False
        self.saw_interrupt = False
        self.pid: int | None = None
        self.owners: dict[Identity, messages.Owned] = {}
        self.events: list[Any] = []  # for the worker to pass on
        self._name = name
        self._leaks = leaks
        self._output = output
        self._tests: dict[int, Test] = {}  # all that it was given, by number
        self._queued: set[int] = set()
        self._open: dict[int, RunningTest] = {}  # more than one where a plugin runs tests side by side
        self._owes_step = False  # it has been told to finish, or to collect
        self.clock.start(now.clock, limits.settings.startup_timeout)

    # Where it is.

    @property
    def running(self) -> RunningTest | None:
        return self.state.test if isinstance(self.state, Running) else None

    @property
    def subject(self) -> str | None:
        if isinstance(self.state, Collecting):
            return self.state.module
        return self.state.test.test.id if isinstance(self.state, Running) else None

    @property
    def queued(self) -> list[int]:
        return list(self._queued)

    @property
    def has_queue(self) -> bool:
        return bool(self._queued)

    def describe(self, who: str) -> str:
        if self.fixture:
            return f"the fixture {self.fixture.name} in its {self.fixture.phase}"
        if self.subject:
            return (
                f"{shorten(self.subject, 200)} in {'collection' if self.state.phase == 'collect' else self.state.phase}"
            )
        return f"{who} {_PLACES[self.state.phase]}"

    # What the supervisor says.

    def give(self, tests: Iterable[Test]) -> None:
        for test in tests:
            self._tests[test.number] = test
            self._queued.add(test.number)

    def told(self, command: tuple[Any, ...], now: Now) -> None:
        """A process that was waiting has its answer, so its clock runs again."""
        match command:
            case commands.Start():
                self.clock.start(now.clock, self.limits.settings.startup_timeout)
                self.is_waiting = False
            case commands.Collect() | commands.Recall(last=True) | commands.RunTests(last=True):
                self._owes_step = True
            case commands.Replay(ended=True):
                self.state = Idle()
        if self.is_waiting:
            self.is_waiting = False
            self.clock.start(now.clock, self.limits.between_phases)

    def begin_command(self, test: Test, now: Now) -> None:
        """A plain command is one test, which is in its call from the start."""
        self.give([test])
        self._begin_test(test.number, now.elapsed, now)
        self._begin_phase(test.number, "call", now)

    # What the agent says.

    def hear(self, message: Any, now: Now) -> None:
        """The first cases are met in every test."""
        match message:
            case messages.PhaseStarted():
                self._begin_phase(message.test, message.phase, now)
            case messages.Passed():
                if running := self._running_test(message.test, now):
                    running.add_pass(message)
            case messages.TestStarted():
                self._begin_test(message.test, _moment(message.clock, now), now)
                self._begin_phase(message.test, "setup", now)
            case messages.TestFinished():
                self._finish_test(message, now)
            case messages.Report():
                if running := self._running_test(message.test, now):
                    running.add_report(message)
                if message.outcome == "rerun" and not message.subtest:
                    self._leave_phase(now)
            case messages.PhaseRaised():
                self._leave_phase(now)
            case messages.Pausing():
                self._leave_phase(now)
                self.clock.leave_out(message.seconds)
            case messages.FixtureStarted():
                self._begin_fixture(message, now)
            case messages.FixtureFinished():
                if self.fixture and self.fixture.phase == "setup" and self.running:
                    self.events.append(events.FixtureTried(self.fixture.name, self.running.test, ""))
                self.fixture = None
            case messages.Collecting():
                if not isinstance(self.state, Running | Closing):
                    self._enter(Collecting(message.module), self.limits.settings.startup_timeout, now)
            case messages.Owned():
                self._note_owner(message)
            case messages.Observed():
                self._observe(message.what, _moment(message.clock, now), message.facts)
            case messages.ChildDied():
                self._add_incident("crash", f"its child {message.program} died of {message.signal}", message.signal)
            case messages.Debugger():
                self.in_debugger = message.entered
                if isinstance(self.state, Running) and self.state.whole_due:
                    self.state.whole_due = max(self.state.whole_due, self.clock.due)
            case messages.JUnitValue(kind="attribute") if self.running:
                self.running.attempt.xml_attributes[message.name] = message.value
            case messages.JUnitValue(kind="property") if self.running:
                self.running.attempt.properties.append((message.name, message.value))
            case messages.FixtureError():
                incident = Incident(kind="error", phase="teardown", subject=self.subject, fatal=True)
                incident.detail, incident.report = message.detail, message.report
                self.events.append(events.Happened(incident))
            case _:
                self._follow_session(message, now)
                self.events.append(message)

    def _follow_session(self, message: Any, now: Now) -> None:
        """These concern the worker's owner too."""
        match message:
            case messages.Hello():
                self.pid = message.pid
                self._wait(now)
            case messages.Configured():
                self.limits = replace(self.limits, configured=message.timeout)
            case messages.Ready():
                self._enter(Collecting(), self.limits.settings.startup_timeout, now)
            case messages.Collected() | messages.Listed():
                self._owes_step = False
                self._enter(Idle(), self.limits.between_phases, now)
            case messages.WantsTests():
                if (
                    message.running is None and not self._queued and not self._owes_step
                ):  # else its answer is on the way
                    self._wait(now)
            case messages.Returned():
                self._queued.difference_update(message.tests)
            case messages.Added():
                found = messages.CollectedTest(message.id, message.module, -1)
                self._tests[message.test] = Test(message.test, -1, found.id, found.module, found, NO_OPTIONS, ())
            case messages.WantsReplay():
                self.state = Replaying()
                self._wait(now)
            case messages.QueueEmpty():
                self._enter(Idle(), self.limits.between_phases, now)
            case messages.Stopping(kind="interrupt"):
                self.saw_interrupt = True
            case messages.Closing():
                self._close(now)
            case messages.Finishing():
                self._close(now).status = message.status
            case messages.Refused():
                self.state = Closing(4, finished=True)
            case messages.Finished():
                closing = self._close(now)
                closing.status, closing.finished = message.status, True
                if message.exiting and self.limits.exit:
                    self.clock.start(now.clock, self.limits.exit)

    def _enter(self, state: State, limit: float, now: Now) -> None:
        self.state, self.is_waiting = state, False
        self.clock.start(now.clock, limit)

    def _wait(self, now: Now) -> None:
        self.is_waiting = True
        self.clock.start(now.clock, 0)

    def _close(self, now: Now) -> Closing:
        if isinstance(self.state, Closing):
            return self.state
        self._enter(closing := Closing(), self.limits.closing, now)
        return closing

    # Tests.

    def _running_test(self, number: int, now: Now) -> RunningTest | None:
        if (running := self._open.get(number)) is None and (test := self._tests.get(number)):
            attempt = Attempt(verdict="not_run", worker=self._name, pid=self.pid, start=now.elapsed)
            attempt.leaks_alive = len(self._leaks.alive)
            running = self._open[number] = RunningTest(test, attempt)
            self._queued.discard(number)
        return running

    def _begin_test(self, number: int, at: float, now: Now) -> None:
        if running := self._running_test(number, now):
            running.attempt.start, self.in_debugger = at, False
            self._enter(Running(running), self.limits.between_phases, now)
            self.events.append(events.TestBegan(running.test, at))

    def _begin_phase(self, number: int, phase: messages.TestPhase, now: Now) -> None:
        if (running := self._running_test(number, now)) is None:
            return
        state = self.state
        if not isinstance(state, Running) or state.test is not running:
            state = self.state = Running(running)
        state.phase, state.in_phase, self.fixture, self.is_waiting = phase, True, None, False
        running.tore_down = running.tore_down or phase == "teardown"
        limit, for_whole_test = self.limits.for_phase(running.test, phase)
        self.clock.start(now.clock, limit)
        if for_whole_test and limit:
            if phase == "setup" or state.whole_due is None:
                state.whole_due = self.clock.due
            self.clock.due = state.whole_due

    def _leave_phase(self, now: Now) -> None:
        if isinstance(self.state, Running):
            self.state.in_phase = False
            self._restart_clock(self.limits.between_phases, now)

    def _begin_fixture(self, fixture: messages.FixtureStarted, now: Now) -> None:
        self.fixture = fixture
        if fixture.phase == "teardown" and not isinstance(self.state, Closing):  # it is not the last test's time
            self._restart_clock(self.limits.general, now)

    def _restart_clock(self, at_least: float, now: Now) -> None:
        self.clock.start(now.clock, max(self.clock.limit, at_least) if self.clock.limit and at_least else 0)

    def _finish_test(self, finished: messages.TestFinished, now: Now) -> None:
        if running := self._open.get(finished.test):
            attempt = running.attempt
            attempt.memory, attempt.memory_gained = max(attempt.memory, finished.memory), finished.memory_gained
            if finished.cpu is not None:
                waited = (finished.cpu_wait or 0.0) + sum(waited for _, waited in running.children.values())
                attempt.cpu, attempt.cpu_wait = round(finished.cpu, 3), round(waited, 3)
            if not finished.complete:
                running.cut_short(self.state.phase, now.elapsed)
            self.events.append(self.end_test(running, finished.complete, line=finished.line))
        if not self._open and not isinstance(self.state, Closing):
            self.fixture = None
            self._enter(Idle(), self.limits.between_phases, now)

    def end_test(
        self, running: RunningTest, complete: bool, line: int = 0, missing: MissingReport | None = None
    ) -> events.TestEnded:
        del self._open[running.test.number]
        return events.TestEnded(
            running.test, running.attempts(), running.reports, complete, running.retry, line, missing
        )

    def forget_test(self, running: RunningTest) -> None:
        """It had not really begun, and goes to another process."""
        del self._open[running.test.number]

    def end_open_tests(self, now: Now) -> list[events.TestEnded]:
        """When the process is gone."""
        for running in self._open.values():
            if running.last_reported != "teardown":
                running.cut_short(self.state.phase, now.elapsed)
        return [self.end_test(running, complete=False) for running in list(self._open.values())]

    # Child processes.

    def _note_owner(self, owned: messages.Owned) -> None:
        if len(self.owners) > _MOST_OWNERS:
            self.owners = {each: owner for each, owner in self.owners.items() if processes.is_alive(each)}
        self.owners[owned.process] = owned

    def _add_incident(self, kind: Literal["crash", "error"], detail: str, signal: str | None = None) -> None:
        module = self.running.test.module if self.running else ""
        incident = Incident(kind=kind, phase=self.state.phase, subject=self.subject, detail=detail, module=module)
        incident.signal, incident.fatal = signal, kind == "error"
        self.events.append(events.Happened(incident))

    def _observe(self, what: str, at: float, facts: dict[str, Any]) -> None:
        name, running = str(facts.get("name", "")), self.running
        self.events.append(events.Seen(what, at, running.test if running else None, facts))
        if what == "child-crash":
            self._add_incident("crash", str(facts.get("detail") or f"its child {name} crashed"), facts.get("signal"))
        elif what == "cleanup-failed":
            self._add_incident("error", str(facts.get("detail")))
        elif what == "service-up" and facts.get("log"):
            self._output.service_logs[facts["log"]] = name
        elif what == "service-down":
            self._output.service_logs.pop(str(facts.get("log")), None)
        if running and what in _ACTIVITIES:
            seconds = round(float(facts.get("duration") or 0), 6)
            activity = Activity(kind=_ACTIVITIES[what], name=name, start=round(at - seconds, 6), duration=seconds)
            activity.pid, activity.outcome = facts.get("pid"), str(facts.get("outcome") or "")
            running.add_activity(activity)


def _moment(agents_clock: float, now: Now) -> float:
    moment = agents_clock - now.origin
    return round(moment, 6) if -_SKEW < moment - now.elapsed <= 0.05 else now.elapsed
