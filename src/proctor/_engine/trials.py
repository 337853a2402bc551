"""Many quick starts of one command, with no record but each one's result."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Struct, field

from proctor._engine.command import as_test, start_command
from proctor._engine.environment import Environment
from proctor._engine.pool import Pool
from proctor._engine.run_state import RunState
from proctor._model.errors import UsageError
from proctor._model.settings import Settings
from proctor._model.summary import Attempt, Verdict
from proctor._model.text import clean
from proctor._os.keepers import Launch
from proctor._worker import events


class TrialResult(NamedTuple):
    arm: str
    verdict: Verdict  # passed, failed, crashed or timeout
    status: int | None
    signal: str | None
    duration: float
    output: str  # the end of it, where the trial went badly


class _Trial(Struct):
    arm: str
    log: str
    load: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    attempt: Attempt | None = None
    fatal_leak: str = ""


class Trials:
    def __init__(self, state: RunState, argv: list[str]) -> None:
        self._state = state
        self._argv = argv
        self._test = as_test(argv[0])
        self._pool = Pool(state)
        self._prepared: dict[tuple[str, int], tuple[Environment, Launch]] = {}  # by arm and worker

    def run(
        self, upcoming: Iterator[tuple[str, Settings]], jobs: int, on_result: Callable[[TrialResult], None]
    ) -> None:
        """A trial that is cut short gives no result. Raises UsageError if the command cannot be started."""
        pool, running = self._pool, dict[int, _Trial]()
        while True:
            for number in range(jobs) if len(running) < jobs and not pool.now.stop else ():
                if number not in running and (trial := next(upcoming, None)):
                    running[number] = self._start(number, *trial)
            if not running:
                return
            for number, event in pool.poll(pool.wait()):
                match event:
                    case events.TestEnded():
                        running[number].attempt = event.attempts[-1]
                    case events.Happened() if event.incident.fatal:
                        running[number].fatal_leak = event.incident.detail
                    case events.WorkerExit():
                        if result := self._conclude(running.pop(number), event):
                            on_result(result)

    def _start(self, number: int, arm: str, settings: Settings) -> _Trial:
        """A worker's private directories last across its trials, crashes too: what they come to hold is the subject."""
        if (arm, number) not in self._prepared:
            environment, directory = Environment(self._state, settings, None), self._state.recorder.directory
            log = str(directory / f"{number}.log") if directory else os.devnull
            ids = environment.own_devices
            devices = [ids[number % len(ids)]] if ids else []
            self._prepared[arm, number] = (
                environment,
                environment.launch(self._argv, (arm, number), log, False, devices),
            )
        environment, launch = self._prepared[arm, number]
        trial = _Trial(arm, launch.stdout)
        trial.load.enter_context(environment.under_load())
        start_command(self._state, self._pool, number, self._test, launch, settings)
        return trial

    def _conclude(self, trial: _Trial, exit: events.WorkerExit) -> TrialResult | None:
        trial.load.close()
        if exit.left:
            self._pool.end_leftovers()
        self._state.leaks.take_ended()
        with contextlib.suppress(OSError):
            if os.path.getsize(trial.log):
                os.truncate(trial.log, 0)
        if exit.status and exit.status.errno:
            raise UsageError(f"{self._argv[0]} {exit.status.trouble}")
        if (attempt := trial.attempt) is None or attempt.verdict == "not_run" or self._pool.now.stop:
            return None
        verdict = "failed" if trial.fatal_leak and attempt.verdict == "passed" else attempt.verdict
        output = clean(attempt.output.get("stdout") or trial.fatal_leak)
        return TrialResult(trial.arm, verdict, attempt.status, attempt.signal, attempt.duration, output)
