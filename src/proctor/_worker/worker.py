"""One process under a clock, from its start until its tree is empty. `control` has its states."""

import math
from collections.abc import Container, Iterable
from typing import Any

from msgspec.structs import replace

from proctor._model.summary import Incident
from proctor._model.text import show_duration
from proctor._os import processes, terminal
from proctor._protocol import commands, messages
from proctor._schedule.catalog import Test
from proctor._worker import blame, events
from proctor._worker.children import ChildEnder
from proctor._worker.clock import LONGEST_WIND_DOWN, Limits, Now, Stop
from proctor._worker.control import Control, Exited, Inspecting, Interrupting, Terminating, Watching, WindingDown
from proctor._worker.ending import Ending, Termination
from proctor._worker.events import Reason
from proctor._worker.leaks import Leaks, Leftovers
from proctor._worker.monitor import QUICK, Monitor
from proctor._worker.output import Output
from proctor._worker.place import Place
from proctor._worker.process import Process
from proctor._worker.progress import Progress
from proctor._worker.snapshot import Snapshot
from proctor._worker.states import Closing, Collecting, Running, Starting
from proctor._worker.steps import Task

_TICK = 0.1  # seconds between looks at the process
_NOTICE_EVERY = 60.0
_STACK_PATIENCE, _HURRIED_STACK_PATIENCE = 8.0, 1.0  # for py-spy; it needs a fifth of a second on a quiet machine
_AFTER_INT = 5.0  # seconds for fixtures to tear down; GitHub sends TERM after 7.5
_INT_ECHO = 0.2  # seconds for a process in proctor's own group to say that it got an INT too
_UNATTENDED_DEBUGGER = 600.0  # seconds that a debugger without a terminal may hold the clock
_HURRIED_GRACE = 0.5  # after a second request to stop, since reports must be written before a CI runner's KILL


class Worker:
    def __init__(self, process: Process, place: Place, limits: Limits, leaks: Leaks, now: Now) -> None:
        self.process = process
        self.place = place
        self.control: Control = Watching()
        self.wake_at = now.clock + _TICK
        self.held_up = 0.0  # seconds, at the latest look, for which a person at a debugger held the run
        self._leaks = leaks
        self._output = Output(place.log)
        self.progress = Progress(place.name, limits, leaks, self._output, now)
        self._monitor = Monitor(process, self.progress, self._output, leaks, place.name)
        self._now = self._last_look = now
        self._noticed = (0, 0)  # a start of the clock, and how often it has been called slow
        self._children = ChildEnder(process, limits.settings, leaks, self._grace)
        self._cleanups: dict[str, messages.CleanupAdded] = {}
        self._claims_queue = False
        self._was_cut_short = False

    # What its owner can ask.

    def send(self, command: tuple[Any, ...], tests: Iterable[Test] = ()) -> None:
        """`tests` are those that the command names."""
        self.progress.give(tests)
        self.progress.told(command, self._now)
        self.process.send(command)
        if isinstance(command, commands.Recall) and not command.last:
            self._claims_queue, self.wake_at = True, 0.0

    def dismiss(self) -> None:
        """End the process, which is no fault of its own."""
        if not isinstance(self.control, Terminating | Exited):
            self._terminate(Termination("dismissed"))

    def poll(self, ready: Container[int], now: Now) -> list[Any]:
        """Take in what has happened, and do what is due. Returns `events`, and messages that concern the owner."""
        stop_changed, self._now, self.held_up = now.stop != self._now.stop, now, 0.0
        process, progress = self.process, self.progress
        if not (stop_changed or now.clock >= self.wake_at or process.has_news(ready)):
            return []
        for message in process.read(ready):
            self._hear(message)
        if self._claims_queue:
            self._claim_queue()
        if process.exit and not isinstance(self.control, Terminating | Exited):
            self._terminate(Termination("signal" if now.stop and now.stop.kind != "deadline" else None))
        if stop_changed or now.clock >= self.wake_at:
            self._step()
        elif progress.clock.due < self.wake_at and isinstance(self.control, Watching):
            self.wake_at = progress.clock.due
        found, progress.events = progress.events, []
        return found

    # Messages.

    def _hear(self, message: Any) -> None:
        control = self.control
        if isinstance(control, Interrupting):
            self._report_timeout(control)  # now, while the test is still the one that was interrupted
        match message:
            case messages.PhaseStarted() | messages.Passed() | messages.TestStarted():
                self.progress.hear(message, self._now)
            case messages.TestFinished(complete=False) if self._now.stop:
                self._report_cut_short(Snapshot())
                self.progress.hear(message, self._now)
            case messages.Interrupted():
                self._on_interrupted(message)
            case messages.Leaked():
                running = self.progress.running
                incidents = self._children.judge(message, running.test.options.leaks if running else None)
                self.progress.events += map(events.Happened, incidents)
                self.wake_at = 0.0
            case messages.SharedFile():
                if (descriptor := self.process.take_file(message)) is not None:
                    self._output.add_file(message.name, descriptor)
            case messages.CleanupAdded() if self.process.keeper:
                self._cleanups[message.key] = message
                self.process.keeper.add_cleanup(*message)
                self.process.send(commands.Proceed())
            case messages.CleanupRemoved() if self.process.keeper:
                self._cleanups.pop(message.key, None)
                self.process.keeper.remove_cleanup(message.key)
            case messages.Configured():
                self.place = replace(self.place, root=message.root)
                self.progress.hear(message, self._now)
            case _:
                self.progress.hear(message, self._now)

    def _claim_queue(self) -> None:
        """The recall was sent before this read, so a test that is still before its teardown cannot pick another."""
        self._claims_queue, running = False, self.progress.running
        if running and not running.tore_down and self.process.all_sent:
            self.progress.events.append(events.QueueClaimed(self.progress.queued))

    def _on_interrupted(self, message: messages.Interrupted) -> None:
        if isinstance(control := self.control, Interrupting):
            limit = min(self.progress.clock.limit or math.inf, LONGEST_WIND_DOWN)
            control.answered, control.due = True, self._now.clock + limit
            if control.reason == "deadline":
                self.control = WindingDown("deadline", self._now.clock, control.due)
        self._children.end(message.processes)
        self.wake_at = 0.0

    def _grace(self) -> float:
        grace, stop = self.progress.limits.settings.grace, self._now.stop
        return min(grace, _HURRIED_GRACE) if stop and stop.repeated else grace

    # The clock.

    def _step(self) -> None:
        now = self._now
        self._children.advance(now.clock)
        match control := self.control:
            case Watching():
                self._watch()
            case Inspecting():
                if control.task.advance(now.clock):
                    self._act_on(control, control.task.result)
            case Interrupting():
                self._await_reaction(control)
            case WindingDown():
                self._wind_down(control)
        if isinstance(self.control, Terminating) and self.control.task.advance(now.clock):
            self.progress.events += self.control.task.result
            self.control = Exited()
            self._output.close()
        due = self.progress.clock.due if isinstance(self.control, Watching) else math.inf
        due = self.control.task.wake_at if isinstance(self.control, Inspecting | Terminating) else due
        self.wake_at, self._last_look = min(now.clock + _TICK, due, self._children.wake_at), now

    def _watch(self) -> None:
        now, progress, clock = self._now, self.progress, self.progress.clock
        if now.stop and now.stop.kind != "deadline":
            return self._on_signal(now.stop)
        if self._is_excused():
            clock.leave_out(now.clock - max(self._last_look.clock, clock.began))
            if isinstance(progress.state, Running) and progress.state.whole_due:
                progress.state.whole_due = max(progress.state.whole_due, clock.due)
            if progress.in_debugger and terminal.is_terminal(0):
                self.held_up = now.clock - self._last_look.clock
                return None
        elif not now.stop:
            self._notice_slowness()
        if now.stop:
            self._on_deadline()
        elif now.clock >= clock.due:
            self._inspect("timeout")
        elif used := self._monitor.look(now):
            seen, detail = self._monitor.at_memory_limit(used)
            self._terminate(Termination("memory", seen, Incident(kind="memory", phase="run", detail=detail)))
        return None

    def _is_excused(self) -> bool:
        """Whether the time since the last look was not the process's own."""
        if self.progress.in_debugger:
            return terminal.is_terminal(0) or self._now.clock - self.progress.clock.began < _UNATTENDED_DEBUGGER
        return self._children.is_waited_for or (self.place.writes_to_console and terminal.output_is_blocked())

    def _notice_slowness(self) -> None:
        clock = self.progress.clock
        given = self._noticed[1] if self._noticed[0] == clock.starts else 0
        first = max(1.0, min(_NOTICE_EVERY, clock.limit / 2)) if clock.limit else _NOTICE_EVERY
        waited = self._now.clock - clock.began
        if not self.progress.is_waiting and waited >= first + given * _NOTICE_EVERY:
            self._noticed = (clock.starts, given + 1)
            limit = f"; its limit is {show_duration(clock.limit)}" if clock.limit else ""
            self.progress.events.append(events.Slow(f"slow: {self.doing()} for {show_duration(round(waited))}{limit}"))

    def doing(self) -> str:
        return self.progress.describe(self.place.title) if self.process.token else f"{self.progress.subject} running"

    # Stepping in.

    def _inspect(self, reason: Reason) -> None:
        patience = _HURRIED_STACK_PATIENCE if reason == "signal" else _STACK_PATIENCE
        self.control = Inspecting(reason, self.progress.clock.starts, Task(self._monitor.inspect(self._now, patience)))

    def _act_on(self, inspected: Inspecting, seen: Snapshot) -> None:
        """The runner is frozen, and all that it has said has been heard."""
        now, clock, state = self._now, self.progress.clock, self.progress.state
        can_be_interrupted = bool(self.process.token) and isinstance(state, Running) and not inspected.then_ends
        if inspected.reason != "timeout":
            self._report_cut_short(seen)
            if inspected.reason == "signal" and now.stop and now.stop.kind == "interrupt":
                self.control = WindingDown("signal", now.clock, now.clock + _AFTER_INT - _HURRIED_STACK_PATIENCE)
            elif inspected.reason == "deadline" and can_be_interrupted:
                self._interrupt("deadline", seen, None)
            else:
                self._terminate(Termination(inspected.reason, seen))
        elif clock.starts != inspected.clock_starts:
            self.control = Watching()
        elif seen.in_debugger and (terminal.is_terminal(0) or now.clock - clock.began < _UNATTENDED_DEBUGGER):
            self.control = Watching()  # at the prompt of a debugger that no hook announced
            clock.due, self.held_up = now.clock + min(clock.limit, _NOTICE_EVERY), _NOTICE_EVERY
        elif can_be_interrupted and isinstance(state, Running) and state.in_phase:
            self._interrupt("timeout", seen, self._timeout_incident(seen))
        else:
            self._terminate(Termination("timeout", seen, self._timeout_incident(seen)))
        if not isinstance(self.control, Terminating):
            self._monitor.thaw()

    def _timeout_incident(self, seen: Snapshot) -> Incident:
        detail = f"timed out after {show_duration(self.progress.clock.limit)}, {seen.stall}"
        return Incident(kind="timeout", phase="run", detail=detail, stall=seen.stall, at=self._now.elapsed)

    def _interrupt(self, reason: Reason, seen: Snapshot, incident: Incident | None) -> None:
        state = self.progress.state
        assert isinstance(state, Running)
        assert state.phase == "setup" or state.phase == "call" or state.phase == "teardown"
        text = incident.detail if incident else "the deadline has passed"
        last = bool(self.progress.limits.settings.private)
        self.process.send(commands.Interrupt(state.test.test.number, state.phase, text, incident is None, last))
        due = self._now.clock + max(self._grace(), _TICK)
        self.control = Interrupting(reason, self.progress.clock.starts, due, seen, incident)
        self._monitor.request_stack(seen)
        self._signal_interrupt()

    def _signal_interrupt(self) -> None:
        if runner := self.process.runner():
            processes.interrupt(runner)

    def _await_reaction(self, control: Interrupting) -> None:
        now = self._now
        if now.stop and now.stop.kind != "deadline":
            self._terminate(Termination("signal"))
        elif control.incident and self.progress.clock.starts != control.clock_starts:
            self.control = Watching()
        elif now.clock >= control.due:
            self._terminate(Termination(control.reason))
        elif not control.answered:
            self._signal_interrupt()  # the agent ignores one that comes while it is writing to us

    def _report_timeout(self, control: Interrupting) -> None:
        if control.reported:
            return
        control.reported = True
        self._monitor.add_own_stack(control.seen)
        if control.incident:
            blame.assign(control.incident, control.seen, self.progress, self.place.root)
            self.progress.events.append(events.Happened(control.incident, announce=True))

    def _report_cut_short(self, seen: Snapshot) -> None:
        if not self._was_cut_short:
            self._was_cut_short, progress = True, self.progress
            running, now = progress.running, self._now
            seconds = now.elapsed - running.attempt.start if running else now.clock - progress.clock.began
            module, name = running.test.module if running else "", self.place.name
            progress.events.append(
                events.CutShort(progress.subject, module, name, bool(running), now.elapsed, seconds, seen)
            )

    def _on_deadline(self) -> None:
        now, progress = self._now, self.progress
        if isinstance(progress.state, Running) and self.process.token and now.clock - progress.clock.began < QUICK:
            self._interrupt("deadline", Snapshot(), None)
        elif progress.is_waiting and isinstance(progress.state, Starting):
            self._terminate(Termination("deadline"))
        elif isinstance(progress.state, Starting | Collecting | Running) and not progress.is_waiting:
            self._inspect("deadline")
        else:
            patience = self._grace() if isinstance(progress.state, Closing) else math.inf
            self.control = WindingDown("deadline", now.clock, now.clock + patience)

    def _on_signal(self, stop: Stop) -> None:
        now, progress = self._now, self.progress
        in_long_test = progress.running and now.elapsed - progress.running.attempt.start >= QUICK
        if in_long_test and not stop.from_terminal and not stop.repeated and not progress.saw_interrupt:
            self._inspect("signal")
            return
        patience = (progress.limits.exit or progress.limits.closing or math.inf) if stop.from_terminal else _AFTER_INT
        self.control = WindingDown("signal", now.clock, now.clock + patience)
        self._wind_down(self.control)

    def _wind_down(self, control: WindingDown) -> None:
        now, stop, clock = self._now, self._now.stop, self.progress.clock
        assert stop
        if stop.kind == "deadline":
            overdue = not self.progress.is_waiting and now.clock >= min(clock.due, clock.began + LONGEST_WIND_DOWN)
            if self.progress.running and control.due == math.inf:  # a serial lead has begun another test
                self._on_deadline()
            elif now.clock >= control.due or overdue:
                self.control = Inspecting(
                    "deadline", 0, Task(self._monitor.inspect(now, _STACK_PATIENCE)), then_ends=True
                )
        elif stop.kind == "terminate" or stop.repeated or now.clock >= control.due or not self.process.runner_pid:
            self._terminate(Termination("signal"))
        elif not control.has_heard and not self.progress.saw_interrupt and (runner := self.process.runner()):
            if not processes.shares_terminal(runner):
                processes.send_ctrl_c(runner, whole_group=stop.from_terminal or not self.process.token)
            elif stop.from_terminal or now.clock - control.since < _INT_ECHO:
                return
            else:
                processes.send_ctrl_c(runner, whole_group=False)
            control.has_heard = True

    # The end.

    def _terminate(self, why: Termination) -> None:
        if isinstance(control := self.control, Interrupting):
            self._report_timeout(control)
            still_in_phase = self.progress.clock.starts == control.clock_starts
            if control.incident and still_in_phase and why.reason in (None, "timeout"):
                why = Termination("timeout", control.seen, control.incident, reported=True)
        if why.reason in ("signal", "deadline") and self.progress.running:
            self._report_cut_short(Snapshot())
        self.process.cut_off()
        self._children.give_up()
        leftovers = Leftovers(
            self.process, self.place.name, self.progress.limits.settings, self._leaks, self.progress.owners
        )
        ending = Ending(self.progress, self._monitor, leftovers, self.place, list(self._cleanups.values()), self._grace)
        self.control, self.wake_at = Terminating(Task(ending.run(why, self.doing(), self._now))), 0.0
