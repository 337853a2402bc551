"""One process under a clock, from its start until its tree is empty."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
from typing import TYPE_CHECKING, Literal

from proctor._agent import procfs
from proctor._agent.leaks import is_helper
from proctor._engine import post_mortem
from proctor._engine.inspector import NO_STACK, Inspector
from proctor._engine.post_mortem import Scene
from proctor._model.summary import Activity, Incident, Phase
from proctor._model.text import show_duration, signal_name
from proctor._process import inspection, machine
from proctor._process.slot import Child, Slot

if TYPE_CHECKING:
    from proctor._agent.procfs import Identity
    from proctor._engine.stage import Stage

Intervention = Literal["timeout", "deadline", "signal", "dismissed"]  # why proctor stepped in

NEVER = float("inf")
_TICK = 0.1  # seconds between looks at the clock
_NOTICE_EVERY = 60.0
_AFTER_INT = 5.0  # seconds for fixtures to tear down; GitHub sends TERM after 7.5
_INT_ECHO = 0.2  # seconds for a process in proctor's own group to say that it got an INT too
_UNATTENDED_DEBUGGER = 600.0  # seconds that a debugger without a terminal may hold the clock
_SETTLE, _SETTLE_BUSY = 0.06, 0.5  # seconds for what is left to follow its parent; more if it is still running
_START_TIME_STEP = 0.015  # the kernel gives a process's start in hundredths of a second
_MOST_CHILDREN = 30  # that an attempt lists


class Supervised:
    """Subclasses start the process, say what it is doing, and judge how it ended."""

    def __init__(self, stage: Stage, worker: str) -> None:
        self.stage, self.worker = stage, worker
        self.child = Child(self.wake)
        self.slot: Slot
        self.pid: int | None = None  # of the process that runs the tests, which a wrapper may have started
        self.phase: Phase = "startup"
        self.subject: str | None = None
        self.intervention: Intervention | None = None
        self.scene = Scene()
        self.owners: dict[Identity, str | None] = {}
        self.in_debugger = False
        self.saw_interrupt = False
        self.began = self.now = stage.engine.signals.now()  # `began`: the current phase; `now`: the latest look
        self.limit, self.due = 0.0, NEVER
        self.children: dict[Identity, tuple[Activity, float]] = {}  # of the running test, each with its wait for a CPU
        self.test_began: float | None = None  # in the run's time
        self._woken: asyncio.Future[None] | None = None
        self._inspector = Inspector(self)
        self._noticed = (-1.0, 0)  # the phase, and how often it was called slow
        self._looked = self.now
        self._interrupted_at: float | None = None
        self._forwarded = False
        self._oom_kills = machine.oom_kills()

    def set_clock(self, limit: float) -> None:
        self.began, self.limit, self.due = self.now, limit, self.now + limit if limit else NEVER

    def wake(self) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)

    def dismiss(self) -> None:
        """End the process, which is no fault of its own."""
        self.intervention = self.intervention or "dismissed"
        self.wake()

    def own_group(self) -> int | None:
        found = procfs.stat(self.child.pid) if self.child.pid and not self.child.ended else None
        return found.group if found and found.group != os.getpgrp() else None

    # What subclasses may add to.

    def catch_up(self) -> None:
        """Take in all that the process has said."""

    def tick(self) -> None:
        """Called a few times a second."""

    def cut_off(self) -> None:
        """Hear no more from the process."""

    async def own_stack(self) -> str:
        """The stack as the process itself can give it, where py-spy cannot."""
        return ""

    def output(self) -> dict[str, str]:
        return {}

    def doing(self) -> str:
        return f"{self.subject or self.worker} in {self.phase}"

    # The watch.

    async def watch(self) -> None:
        """Returns when the process has ended, or is to be ended: `intervention` then says why."""
        engine, loop = self.stage.engine, asyncio.get_running_loop()
        engine.watching.add(self)
        try:
            while not self.child.ended and not self.intervention:
                self._woken = loop.create_future()
                timer = loop.call_later(max(0.0, min(_TICK, self.due - self.now)), self.wake)
                await self._woken
                timer.cancel()
                if not self.child.ended:
                    await self._look()
            self.catch_up()
            self.cut_off()
            if engine.signals.stop and self.intervention is None:
                self.intervention = "signal"
        finally:
            engine.watching.discard(self)

    async def _look(self) -> None:
        before = self._looked
        self._looked = self.now = self.stage.engine.signals.now()
        self.catch_up()
        self.tick()
        if self.stage.engine.signals.stop:
            return self._follow_signal()
        if self.in_debugger and (attended := os.isatty(0)) | (self.now - self.began < _UNATTENDED_DEBUGGER):
            self.due += self.now - before
            if attended:
                self.stage.run.postpone(self.now - before)
                return None
        if self.stage.run.overdue():
            await self._step_in("deadline")
        elif self.now >= self.due:
            await self._step_in("timeout")
        elif not self.in_debugger:
            self._mind_slowness()

    def _mind_slowness(self) -> None:
        self._inspector.prepare()
        if self.test_began is not None and self.stage.run.elapsed() - self.test_began >= _TICK / 2:
            self._follow_children()
        given = self._noticed[1] if self._noticed[0] == self.began else 0
        first = max(1.0, min(_NOTICE_EVERY, self.limit / 2)) if self.limit else _NOTICE_EVERY
        if self.is_expected_to_move() and self.now - self.began >= first + given * _NOTICE_EVERY:
            self._noticed = (self.began, given + 1)
            limit = f"; its limit is {show_duration(self.limit)}" if self.limit else ""
            self.stage.say(f"slow: {self.doing()} for {show_duration(round(self.now - self.began))}{limit}")

    def is_expected_to_move(self) -> bool:
        return True

    def _follow_children(self) -> None:
        """Note the processes of the running test, for the timeline and `--timings`."""
        elapsed = self.stage.run.elapsed()
        for each in self.started_by_test(self.slot.tree(self.stage.run.leaks.alive)):
            if each.identity not in self.children and len(self.children) >= _MOST_CHILDREN:
                continue
            if inspection.is_service_keeper(each.pid):
                continue
            start = round(elapsed - inspection.age(each), 3)
            name = self.stage.text(inspection.command_line(each.pid, each.name))
            activity = Activity(
                kind="process", name=name, start=start, duration=round(elapsed - start, 3), pid=each.pid
            )
            self.children[each.identity] = (
                activity,
                inspection.usage(each).waited if self.stage.settings.timings else 0.0,
            )

    def started_by_test(self, tree: list[procfs.Stat]) -> list[procfs.Stat]:
        runner = (self.pid, self.child.pid)
        span = NEVER if self.test_began is None else self.stage.run.elapsed() - self.test_began + _START_TIME_STEP
        return [each for each in tree if each.pid not in runner and inspection.age(each) <= span]

    def _follow_signal(self) -> None:
        signals = self.stage.engine.signals
        if self._interrupted_at is None:
            self._interrupted_at = self.now
        waited = self.now - self._interrupted_at
        patience = (self.stage.settings.shutdown_timeout or NEVER) if signals.from_terminal else _AFTER_INT
        if signals.stop != signal.SIGINT or signals.requests > 1 or waited > patience or not self.pid:
            self.intervention = "signal"
        elif not self._forwarded and not self.saw_interrupt:
            group = self.own_group()
            if group is None and (signals.from_terminal or waited < _INT_ECHO):
                return
            self._forwarded = True
            with contextlib.suppress(ProcessLookupError):
                if group and (signals.from_terminal or self.stage.job.runner == "exec"):
                    os.killpg(group, signal.SIGINT)
                else:
                    self._signal_runner(signal.SIGINT)

    def _signal_runner(self, *numbers: int) -> None:
        for each in self.slot.tree():
            if each.pid == self.pid:
                procfs.send(each.identity, *numbers)

    async def _step_in(self, why: Intervention) -> None:
        """Look at the tree, hold the process still, and make sure that it is where it was thought to be."""
        began, scene = self.began, Scene()
        if why == "timeout" or self.is_expected_to_move():
            scene = await self._inspector.measure()
            self._signal_runner(signal.SIGSTOP)
            self.catch_up()
            if self.child.ended or (why == "timeout" and self.began != began):
                return self._signal_runner(signal.SIGCONT)
            if await self._inspector.read_stacks(scene) and os.isatty(0):  # a debugger that no hook announced
                self.now = self.stage.engine.signals.now()
                self.set_clock(self.limit)
                self.stage.run.postpone(_NOTICE_EVERY)
                return self._signal_runner(signal.SIGCONT)
            scene.output = self.output()
        self.intervention, self.scene = why, scene
        self.cut_off()
        for each in scene.processes:
            if each.pid == self.pid and each.stack.startswith(NO_STACK):
                each.stack = await self.own_stack() or each.stack
        if why == "deadline":
            self.stage.cut_short.append((self.subject, scene))
        return None

    # The end.

    def examine_remains(self, status: int | None) -> None:
        """After a death: what it printed, and what it left."""
        tree = [each for each in self.slot.tree() if not is_helper(each)]
        self.scene.processes = list(map(inspection.describe, tree))
        self._inspector.label(tree, self.scene.processes)
        self.scene.output = self.output()
        self.scene.hints = post_mortem.memory_hints(status, self._oom_kills)

    def incident(self, status: int | None, fatal: bool) -> Incident:
        """The timeout or the crash that ended the process."""
        scene = self.scene
        incident = Incident(kind="crash", phase=self.phase, subject=self.subject, worker=self.worker, fatal=fatal)
        incident.report, incident.processes = scene.story(), scene.processes
        if self.intervention == "timeout":
            incident.kind, incident.stall = "timeout", scene.stall
            incident.detail = f"timed out after {show_duration(self.limit)}, {scene.stall}"
        else:
            incident.detail = post_mortem.how_it_ended(status, self.child.trouble)
            incident.signal = signal_name(-status) if status and status < 0 else None
            if scene.hints and scene.hints[0].startswith("likely"):
                incident.detail += ", likely out of memory"
        return incident

    async def report_leftovers(self) -> None:
        """After a proper exit, what is still there is a leak."""
        book, loop = self.stage.run.leaks, asyncio.get_running_loop()
        begun = loop.time()
        while left := [] if self.child.left_nothing else self.slot.tree(book.alive):
            if loop.time() - begun > (_SETTLE_BUSY if any(each.state in "RD" for each in left) else _SETTLE):
                break
            await asyncio.sleep(0.005)
        by_owner: dict[str | None, list[procfs.Stat]] = {}
        owners: dict[int, str | None] = {}
        for each in left:
            if not is_helper(each):
                owner = owners[each.pid] = self.owners.get(each.identity) or owners.get(each.parent, self.subject)
                by_owner.setdefault(owner, []).append(each)
        for owner, processes in by_owner.items():
            book.report(self.stage, self.worker, owner, self.phase, processes)

    async def clear_tree(self) -> bool:
        """End all in the slot but what `--leaks keep` keeps. Returns whether the slot can serve again."""
        stage, book = self.stage, self.stage.run.leaks
        keeps = stage.settings.leaks == "keep"
        if not self.child.left_nothing:
            for _ in range(100):  # a process that the keeper is only now starting must not be missed
                if self.child.pid or self.child.ended:
                    break
                await asyncio.sleep(0.02)
            if stuck := await self.slot.clear(stage.grace, book.alive if keeps else ()):
                detail = f"pid {stuck[0].pid} ({stuck[0].name}) cannot be ended, even by SIGKILL"
                stage.happened(Incident(kind="error", phase="shutdown", detail=detail, worker=self.worker, fatal=True))
            book.refresh()
            if self.intervention or self.child.status:
                stage.engine.restore_terminal()
            if keeps and self.slot.usable and self.slot.tree():
                book.keep(self.slot, stage.settings.grace)
                return False
        return True
