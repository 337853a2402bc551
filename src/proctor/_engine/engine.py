"""The engine: one event loop, the keepers, and the promise that nothing outlives it."""

from __future__ import annotations

import asyncio
import os
import termios
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from proctor._agent import procfs
from proctor._engine.run import Run
from proctor._engine.signals import Signals
from proctor._engine.templates import Templates
from proctor._model.job import Console, Silent
from proctor._model.settings import Settings
from proctor._process import early, launch, libc
from proctor._process.slot import Child, Slot, end_processes

if TYPE_CHECKING:
    from typing_extensions import Self

    from proctor._engine.supervised import Supervised
    from proctor._engine.trials import TrialResult
    from proctor._process.launch import Launch

_T = TypeVar("_T")
_LAST_GRACE = 1.0  # seconds, for the orphans of a keeper that was killed


def _terminal_modes() -> list[Any] | None:
    """Those of standard input, if it is a terminal and proctor is in its foreground."""
    try:
        return termios.tcgetattr(0) if os.tcgetpgrp(0) == os.getpgrp() else None
    except (OSError, termios.error):
        return None


class Engine:
    """One for a process. Its methods are ordinary calls: the loop runs only inside them."""

    def __enter__(self) -> Self:
        self.signals = Signals()
        self.terminal_group = launch.foreground_group()
        self.watching: set[Supervised] = set()
        self.templates = Templates(self)
        self.signals.in_debugger = lambda: any(each.in_debugger for each in self.watching)
        self.signals.groups = lambda: {group for each in self.watching if (group := each.own_group())}
        self._terminal_modes = _terminal_modes()
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(self._on_error)
        self._loop.add_reader(self.signals.descriptor, self._on_signal)
        self._error: BaseException | None = None
        self._slots: dict[int, Slot] = {}
        self._idle: list[Slot] = []
        self._runs: list[Run] = []
        self._early = early.take()
        # A shell that replaced itself with proctor may have handed down children, which are not ours to end.
        early_keeper = self._early and self._early[0].pid
        inherited = (each for each in procfs.descendants(os.getpid()) if each.parent == os.getpid())
        self._strangers = {each.identity for each in inherited if each.pid != early_keeper}
        self._keeper_was_lost = False
        libc.become_subreaper()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.end_everything()
            for run in self._runs[:]:
                run.discard_files()
        finally:
            self._loop.close()
            self.signals.close()

    @property
    def interrupted(self) -> int | None:
        self.signals.read()
        return self.signals.stop

    @property
    def early_hash_seed(self) -> str | None:
        return self._early[1]["env"]["PYTHONHASHSEED"] if self._early else None

    def open_run(
        self,
        command: str = "run",
        console: Console | None = None,
        plan: str | None = None,
        deadline: float = 0.0,
        keep: bool = True,
        gpus: Sequence[str] = (),
    ) -> Run:
        """Begin a run. Without `keep` it leaves no trace."""
        self._runs.append(run := Run(self, command, console or Silent(), plan, deadline, keep, list(gpus)))
        return run

    def forget(self, run: Run) -> None:
        self._runs.remove(run)

    def run_trials(
        self,
        argv: list[str],
        trials: Iterable[tuple[str, Settings]],
        jobs: int,
        on_result: Callable[[TrialResult], None],
    ) -> None:
        from proctor._engine.trials import run_trials

        run = self.open_run("exec", keep=False)
        try:
            self.complete(run_trials(run, argv, iter(trials), jobs, on_result))
        finally:
            run.finish()

    def complete(self, work: Coroutine[Any, Any, _T]) -> _T:
        self._task = self._loop.create_task(work)
        try:
            return self._loop.run_until_complete(self._task)
        except asyncio.CancelledError:
            raise self._error or RuntimeError("the engine's work was cancelled") from None

    def end_everything(self) -> None:
        """Drop all work, and end every process."""
        self._error = None
        self.complete(self._close())

    def _on_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """A fault in a callback must end the run, not leave it waiting for ever."""
        self._error = self._error or context.get("exception") or RuntimeError(context["message"])
        self._task.cancel()

    def _on_signal(self) -> None:
        self.signals.read()
        for each in self.watching:
            each.wake()

    def restore_terminal(self) -> None:
        """A process that was killed could not put the terminal's modes back."""
        if self._terminal_modes and _terminal_modes():
            termios.tcsetattr(0, termios.TCSANOW, self._terminal_modes)

    def start(self, what: Launch, child: Child, agent: bool) -> Slot:
        """Start a process in a slot that holds no other."""
        if self._early and agent and self._early[1] == what:
            slot = self._adopt(self._early[0])
            slot.expect(child)
            self._early = None
            return slot
        self._dismiss_early()
        slot = self.empty_slot()
        slot.start(what, child, agent)
        return slot

    def empty_slot(self) -> Slot:
        self._idle = [slot for slot in self._idle if slot.usable]
        return self._idle.pop() if self._idle else self._adopt(launch.KeeperLine())

    def release(self, slot: Slot) -> None:
        """Take back a slot whose tree is empty."""
        self._idle.append(slot)

    async def retire(self, slot: Slot) -> None:
        """Dismiss a slot's keeper, and with it whatever it holds."""
        self._keeper_was_lost = self._keeper_was_lost or slot.keeper_was_killed
        await slot.close()
        self._slots.pop(slot.keeper.pid, None)

    def _adopt(self, keeper: launch.KeeperLine) -> Slot:
        slot = self._slots[keeper.pid] = Slot(keeper, self._orphans)
        return slot

    def _dismiss_early(self) -> None:
        if self._early:
            self._adopt(self._early[0]).hang_up()
            self._early = None

    def _orphans(self) -> list[procfs.Stat]:
        """What a killed keeper held lands here, on the next subreaper."""
        tree = procfs.descendants(os.getpid())
        keepers = {pid for pid, slot in self._slots.items() if not slot.keeper_was_killed}
        others = procfs.families(tree, lambda each: each.pid in keepers or each.identity in self._strangers)
        return [each for each in tree if each not in others]

    async def _close(self) -> None:
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        self._dismiss_early()
        self.templates.hang_up()
        self.watching.clear()
        self._idle.clear()
        await asyncio.gather(*map(self.retire, list(self._slots.values())))
        if self._keeper_was_lost:
            await end_processes(self._orphans, lambda: _LAST_GRACE)
