"""A process's end: judging it, ending its tree, and running the cleanups that it left."""

import errno
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec import Struct

from proctor._model.summary import Incident
from proctor._os import keepers, processes
from proctor._protocol import messages
from proctor._schedule.restarts import Exit
from proctor._worker import blame, events
from proctor._worker.clock import Now
from proctor._worker.leaks import Leftovers
from proctor._worker.monitor import Monitor
from proctor._worker.place import Place
from proctor._worker.process import ExitStatus
from proctor._worker.progress import Progress
from proctor._worker.snapshot import Snapshot
from proctor._worker.states import Closing, Collecting, Replaying, Starting
from proctor._worker.steps import Steps

_SHELL_SIGNALS = range(129, 160)  # how a wrapper script passes on its child's death by a signal
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126  # as shells have it
_KEEPER_PATIENCE = 2.0  # seconds for the keeper to say that the process has started, or has ended
_GPU_PATIENCE = 30.0  # seconds for the driver to take back a dead process's memory


class Termination(Struct, frozen=True):
    reason: events.Reason | None  # None if it ended by itself
    seen: Snapshot | None = None
    incident: Incident | None = None
    reported: bool = False  # the incident has been, when the test was interrupted


class Ending:
    def __init__(
        self,
        progress: Progress,
        monitor: Monitor,
        leftovers: Leftovers,
        place: Place,
        cleanups: Sequence[messages.CleanupAdded],
        grace: Callable[[], float],
    ) -> None:
        self._process = leftovers.process
        self._progress = progress
        self._monitor = monitor
        self._leftovers = leftovers
        self._place = place
        self._cleanups = cleanups
        self._grace = grace
        self._closing = progress.state if isinstance(progress.state, Closing) else Closing()

    def run(self, why: Termination, doing: str, now: Now) -> Steps[list[Any]]:
        """Returns the last events. A test ends only now, so that its locks hold until its processes are gone."""
        progress, ended = self._progress, self._process.exit
        status = ended if why.reason is None else None
        seen, incident, subject = why.seen or Snapshot(), why.incident, progress.subject
        found: list[Any] = []
        if status and not self._process.token and (status.errno or not self._crash_name(status)):
            found += self._end_command(status, now)
        elif status and not status.errno and not self._left_properly(status):
            seen, incident = self._crash(status)
        elif not why.reported and self._monitor.request_stack(seen):
            yield from self._monitor.await_stack(seen)
        if incident:
            incident.at = incident.at or now.elapsed
            if not why.reported:
                blame.assign(incident, seen, progress, self._place.root)
            found += blame.end_test(incident, seen, progress, status.status if status else None, now)
        found += progress.end_open_tests(now)

        others: list[Incident] = []
        if not (ended and ended.left_nothing):
            if why.reason is None and not incident:
                others += yield from self._leftovers.judge(
                    subject, progress.state.phase, shares=bool(self._process.token)
                )
            others += yield from self._end_tree((lambda: 0.0) if why.reason == "memory" else self._grace)
        if self._cleanups and not (now.stop and now.stop.repeated):  # else the keeper runs them as it leaves
            others += yield from self._run_cleanups()
        if incident and self._place.uses_gpus and not now.stop:
            own = self._process.pid, self._process.agent_pid  # they differ behind a wrapper or a launcher
            found += yield from self._await_gpus({*own, *(each.pid for each in seen.processes)})

        left = self._leftovers if not (ended and ended.left_nothing) and self._process.tree() else None
        exit, news = self._exit(why, incident), None if why.reported else incident
        said = self._closing
        log = "" if incident or not said.status else "\n".join(self._monitor.output().values()).strip()
        last = events.WorkerExit(status, why.reason, left, exit, said.status, said.finished, news, doing, log)
        return [*found, *map(events.Happened, others), last]

    # How it ended.

    def _left_properly(self, ended: ExitStatus) -> bool:
        """A status forced to 0 on the way out hides nothing, since the one that was said counts."""
        said = self._closing.status
        return said is not None and (
            ended.status in (said, said & 0xFF) or (self._closing.finished and ended.status == 0)
        )

    def _crash_name(self, ended: ExitStatus) -> str | None:
        """Of the signal that it died of, or else why its status is not known; None for an ordinary exit."""
        if (status := ended.status) is None:
            return ended.trouble
        is_wrapped = self._process.agent_pid not in (None, self._process.pid)
        return processes.crash_name(128 - status if is_wrapped and status in _SHELL_SIGNALS else status)

    def _crash(self, ended: ExitStatus) -> tuple[Snapshot, Incident]:
        signal = None if ended.status is None else self._crash_name(ended)
        if signal is None and self._monitor.has_aborted():  # on Windows, the status does not tell
            signal = "SIGABRT"
        seen, out_of_memory = self._monitor.after_death(killed=signal == "SIGKILL")
        if signal:
            detail = f"died of {signal}{', likely out of memory' * out_of_memory}"
        elif ended.status is None:
            detail = ended.trouble
        elif self._closing.finished:
            detail = f"exited with status {ended.status} after it had finished with {self._closing.status}"
        else:
            detail = f"exited with status {ended.status} without finishing"
        return seen, Incident(kind="crash", phase="run", detail=detail, signal=signal)

    def _end_command(self, ended: ExitStatus, now: Now) -> list[events.TestEnded]:
        running = self._progress.running
        assert running
        attempt = running.attempt
        attempt.duration = now.elapsed - attempt.start
        attempt.verdict, attempt.status = "passed" if ended.status == 0 else "failed", ended.status
        if ended.errno:
            attempt.message = f"{running.test.id} {ended.trouble}"
            attempt.status = _NOT_FOUND if ended.errno == errno.ENOENT else _NOT_EXECUTABLE
        elif ended.status:
            attempt.message = f"exited with status {ended.status}"
        running.output = self._monitor.output() if attempt.status else {}
        if self._leftovers.settings.timings:
            attempt.cpu, attempt.cpu_wait = ended.cpu, sum(waited for _, waited in running.children.values())
        return [self._progress.end_test(running, complete=True)]

    def _exit(self, why: Termination, incident: Incident | None) -> Exit:
        state, ended = self._progress.state, self._process.exit
        how: Literal["clean", "stopped", "crashed", "killed", "timeout"]
        if incident is None:
            how = "stopped" if why.reason or (ended and ended.errno) else "clean"
        elif incident.kind == "timeout":
            how = "timeout"
        else:
            how = "killed" if incident.signal == "SIGKILL" or not ended or ended.status is None else "crashed"
        if isinstance(state, Starting | Replaying):
            return Exit(how, "startup")
        if isinstance(state, Collecting):
            return Exit(how, "collect", state.module)
        if isinstance(state, Closing):
            return Exit(how, "shutdown")
        return Exit(how, "test" if incident and not incident.fatal else "between tests")

    # What it leaves.

    def _end_tree(self, grace: Callable[[], float]) -> Steps[list[Incident]]:
        process = self._process
        if process.keeper:
            process.keeper.wake()
            yield from _wait_for(
                lambda: process.pid or process.exit
            )  # one that is only now starting must not be missed
        stuck = yield from self._leftovers.end(grace)
        if process.keeper:
            yield from _wait_for(lambda: process.exit)  # only then is the keeper free for another
        return stuck

    def _run_cleanups(self) -> Steps[list[Incident]]:
        own = self._process.keeper
        assert own
        if not own.lost:
            own.run_cleanups()
            while self._process.cleanup_failures is None and not own.lost:
                yield 0.01
            failures = self._process.cleanup_failures or []
        else:
            failures = yield from self._run_cleanups_anew()
        return [Incident(kind="error", phase="teardown", detail=each, fatal=True) for each in failures]

    def _run_cleanups_anew(self) -> Steps[list[str]]:
        """The keeper that knew of them was killed."""
        keeper = keepers.Keeper()
        for cleanup in self._cleanups:
            keeper.add_cleanup(*cleanup)
        keeper.run_cleanups()
        while not (said := keeper.read()):
            yield 0.01
        keeper.dismiss()
        yield from _wait_for(keeper.is_gone)
        return [failure for each in said if isinstance(each, keepers.CleanupsEnded) for failure in each.failures]

    def _await_gpus(self, pids: set[int | None]) -> Steps[list[events.Seen]]:
        """The next process would find the memory of these still taken."""
        from proctor._os import gpus

        pids -= {each.pid for each in self._leftovers.leaks.kept_processes()}
        limit = time.monotonic() + _GPU_PATIENCE
        while listed := gpus.process_ids() & pids:
            if time.monotonic() > limit:
                text = f"NVML still lists pid {min(listed)} {_GPU_PATIENCE:.0f}s after its end; going on"
                return [events.Seen("note", 0.0, None, {"text": text})]
            yield 0.1
        return []


def _wait_for(condition: Callable[[], object]) -> Steps[None]:
    limit = time.monotonic() + _KEEPER_PATIENCE
    while not condition() and time.monotonic() < limit:
        yield 0.002
