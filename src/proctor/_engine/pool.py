"""The live workers of one step, and the engine's one loop."""

import math
from collections.abc import Iterator
from typing import Any

from proctor._engine.run_state import RunState
from proctor._model.summary import Incident
from proctor._protocol import messages
from proctor._worker.clock import Limits
from proctor._worker.events import WorkerExit
from proctor._worker.leaks import Leftovers
from proctor._worker.place import Place
from proctor._worker.process import Process
from proctor._worker.worker import Worker

_LONGEST_WAIT = 0.05  # seconds; the deadline, a cancellation and a step's log are looked at so often


class Pool:
    def __init__(self, state: RunState) -> None:
        self.workers: dict[int, Worker] = {}
        self.now = state.now()
        self._state = state
        self._resources = state.resources
        self._leftovers: list[Leftovers] = []

    def add(self, number: int, process: Process, place: Place, limits: Limits) -> Worker:
        worker = self.workers[number] = Worker(process, place, limits, self._state.leaks, self._state.now())
        self._guard_private_directories(process.template or process)
        return worker

    def wait(self, until: float = math.inf) -> set[int]:
        """Wait for news, or until that time on the clock. Returns the descriptors that are ready."""
        workers, clock = self.workers.values(), self._resources.signals.now()
        seconds = min([until - clock, _LONGEST_WAIT, *(worker.wake_at - clock for worker in workers)])
        in_debugger = any(worker.progress.in_debugger for worker in workers)
        ready = self._resources.wait([worker.process for worker in workers], seconds, in_debugger)
        self.now = self._state.now()
        return ready

    def poll(self, ready: set[int]) -> Iterator[tuple[int, Any]]:
        """Each event with its worker's number. A worker has left the pool by the time of its `WorkerExit`."""
        debug, held_up = self._state.debug, 0.0
        for number, worker in list(self.workers.items()):
            for event in worker.poll(ready, self.now):
                if debug:
                    debug.write(self.now.elapsed, f"{worker.place.name}#{number}", event)
                if type(event) is WorkerExit:
                    self._remove(number, event)
                elif type(event) is messages.Hello:
                    self._guard_private_directories(worker.process)
                yield number, event
            held_up = max(held_up, worker.held_up)
        if held_up:
            self._state.deadlines.postpone(held_up)

    def _guard_private_directories(self, process: Process) -> None:
        self._resources.launcher.guard_directory(process, self._state.private.root)

    def _remove(self, number: int, exit: WorkerExit) -> None:
        process = self.workers.pop(number).process
        if exit.left:
            self._leftovers.append(exit.left)
        else:
            self._resources.launcher.release(process, is_empty=True)
        if exit.exit.how != "clean":
            self._resources.terminal.restore()

    def end_leftovers(self) -> list[Incident]:
        """When the last worker is gone, nothing is left that a shared server could serve."""
        leftovers, self._leftovers = self._leftovers, []
        return self._state.end_leftovers(leftovers, everything=False)
