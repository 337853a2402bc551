"""Many quick starts of one command, with no record but each one's result."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from proctor._engine import post_mortem
from proctor._engine.devices import Devices
from proctor._engine.surroundings import Surroundings
from proctor._model.errors import UsageError
from proctor._model.settings import DEFAULT_TIMEOUT, Settings
from proctor._model.summary import Verdict
from proctor._model.text import clean, signal_name
from proctor._process.slot import Child

if TYPE_CHECKING:
    from proctor._engine.run import Run
    from proctor._process.launch import Launch

_TICK = 0.1  # seconds between looks at the clock and for signals


class TrialResult(NamedTuple):
    arm: str
    verdict: Verdict  # passed, failed, crashed or timeout
    status: int | None
    signal: str | None
    duration: float
    output: str  # the end of it, where the trial went badly


class _Worker:
    def __init__(self, run: Run, argv: list[str], number: int) -> None:
        self._run, self._engine, self._argv, self._number = run, run.engine, argv, number
        self._log = str(run.directory / f"{number}.log") if run.directory else os.devnull
        self._arms: dict[str, tuple[Surroundings, Launch]] = {}
        self._slot = run.engine.empty_slot()

    def _prepare(self, arm: str, settings: Settings) -> tuple[Surroundings, Launch]:
        """A worker's private directories last across its trials, crashes too: what they come to hold is the subject."""
        if arm not in self._arms:
            surroundings = Surroundings(self._run, settings)
            if "PYTHONHASHSEED" not in os.environ | settings.env:
                del surroundings.env["PYTHONHASHSEED"]  # each trial draws its own, as it would without proctor
            ids = Devices.listed(settings, surroundings.env) if settings.gpus else []
            devices = Devices.variables(ids and [ids[self._number % len(ids)]])
            launch = surroundings.launch(self._argv, (arm, self._number), self._log, False, devices)
            self._arms[arm] = surroundings, launch
        return self._arms[arm]

    async def trial(self, arm: str, settings: Settings) -> TrialResult | None:
        """None if proctor was told to stop meanwhile."""
        surroundings, launch = self._prepare(arm, settings)
        surroundings.start_load()
        signals, loop = self._engine.signals, asyncio.get_running_loop()
        limit = DEFAULT_TIMEOUT if settings.timeout is None else settings.timeout
        ended, began = loop.create_future(), signals.now()
        child = Child(lambda: None if ended.done() else ended.set_result(None))

        timer: asyncio.TimerHandle

        def look() -> None:
            nonlocal timer
            if signals.stop or (limit and signals.now() - began >= limit):
                child.changed()
            else:
                timer = loop.call_later(_TICK, look)

        timer = loop.call_later(_TICK, look)
        self._slot.start(launch, child, agent=False)
        await ended
        timer.cancel()
        status, finished, duration = child.status, child.ended, signals.now() - began
        if child.errno:
            raise UsageError(f"{self._argv[0]} {child.trouble}")
        if not child.left_nothing:
            await self._clean_up(settings, keep=finished and settings.leaks == "keep")
        await surroundings.end_load()
        output = "" if status == 0 else clean(post_mortem.tail_of(self._log))
        with contextlib.suppress(OSError):
            if os.path.getsize(self._log):
                os.truncate(self._log, 0)
        if signals.stop:
            return None
        if not finished:
            return TrialResult(arm, "timeout", None, None, duration, output)
        if status is None or status < 0:
            return TrialResult(arm, "crashed", None, signal_name(-(status or -signal.SIGKILL)), duration, output)
        leaked = settings.leaks == "fail" and not child.left_nothing
        output = output or ("left a process running" if leaked else "")
        return TrialResult(arm, "failed" if status or leaked else "passed", status, None, duration, output)

    async def _clean_up(self, settings: Settings, keep: bool) -> None:
        if keep:
            self._run.leaks.keep(self._slot, settings.grace)
        else:
            await self._slot.clear(lambda: settings.grace)
        if keep or not self._slot.usable:
            self._slot = self._engine.empty_slot()


async def run_trials(
    run: Run,
    argv: list[str],
    trials: Iterator[tuple[str, Settings]],
    jobs: int,
    on_result: Callable[[TrialResult], None],
) -> None:
    async def work(worker: _Worker) -> None:
        for arm, settings in trials:
            if run.engine.signals.stop or (result := await worker.trial(arm, settings)) is None:
                return
            on_result(result)

    await asyncio.gather(*(work(_Worker(run, argv, number)) for number in range(jobs)))
