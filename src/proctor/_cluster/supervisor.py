"""A host's supervisor: `python -m proctor._cluster.supervisor ARCHIVE` obeys the commands on its input.

When that input ends, or falls silent because the Dask worker has frozen, it ends its tests and leaves.
"""

import contextlib
import hashlib
import os
import pickle
import queue
import shlex
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from proctor._cluster import coverage, last_failed, messages
from proctor._cluster.copy import Copy
from proctor._engine.engine import Engine
from proctor._engine.run import Run
from proctor._engine.trials import TrialResult
from proctor._model import events
from proctor._model.errors import UsageError
from proctor._model.job import Job
from proctor._model.settings import Settings
from proctor._model.summary import Incident
from proctor._os.delegate import stop_this_process
from proctor._plan.preflight import check_python
from proctor._plan.wipe import wipe
from proctor._protocol.messages import CollectedTest
from proctor._store.masking import Masker

_LONGEST_SILENCE = 45.0  # seconds without a beat
_EXIT_PATIENCE = 10.0  # seconds to end in good order. After that the keepers end the tests, as after any death.
_PASSES_WAIT = 0.2  # seconds for which trials that passed are gathered into one message
_LONGEST_OUTPUT = 2**20  # bytes of a share's log that go to the client


class _Link:
    """The pipes to the Dask worker. They are moved off the standard streams, which the tests would inherit."""

    def __init__(self) -> None:
        self.is_closed = False
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._commands: queue.SimpleQueue[messages.Command] = queue.SimpleQueue()
        self._sending = threading.Lock()
        self._heard = threading.Event()
        self._stopped = False
        self._run: Run | None = None
        for work in (self._read, self._watch):
            threading.Thread(target=work, daemon=True).start()

    def send(self, message: messages.Message) -> None:
        with self._sending, contextlib.suppress(OSError):  # then the input has ended too
            self._output.write(messages.encode(message))
            self._output.flush()

    def receive(self, timeout: float | None = None) -> messages.Command:
        """`Stop` once the link is closed."""
        return messages.Stop() if self.is_closed else self._commands.get(timeout=timeout)

    def attach(self, run: Run) -> None:
        """`Stop` is to cancel this run, even if it has come already."""
        self._run = run
        if self._stopped:
            run.cancel()

    def _read(self) -> None:
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                command = pickle.load(self._input)
                self._heard.set()
                self._take(command)
        self._leave()

    def _take(self, command: messages.Command) -> None:
        """Some commands cannot wait until the supervisor asks for the next one."""
        if isinstance(command, messages.Beat):
            self.send(command)
        elif isinstance(command, messages.Recall) and self._run:
            self._run.wind_down()
        else:
            self._stopped = isinstance(command, messages.Stop)
            if self._stopped and self._run:
                self._run.cancel()
            self._commands.put(command)

    def _watch(self) -> None:
        while self._heard.wait(_LONGEST_SILENCE):
            self._heard.clear()
        self._leave()

    def _leave(self) -> NoReturn:
        self.is_closed = True
        self._commands.put(messages.Stop())
        stop_this_process()
        time.sleep(_EXIT_PATIENCE)
        os._exit(1)


class _Supervisor:
    def __init__(self, engine: Engine, link: _Link, copy: Copy) -> None:
        self._engine, self._link, self._copy = engine, link, copy
        self._wiped_for: int | None = None  # the round
        self._met: set[tuple[str, ...]] = set()  # requirements
        self._step_has_ended = False

    def serve(self) -> None:
        self._link.send(messages.Ready())
        while not (self._link.is_closed or self._engine.interrupted):
            with contextlib.suppress(queue.Empty):
                if answer := self._obey(self._link.receive(timeout=1)):
                    self._send(answer)

    def _send(self, message: messages.Message) -> None:
        """A batch system that takes the machine back signals the tests too. Their deaths are no verdicts."""
        if not self._engine.interrupted:
            self._link.send(message)

    def _obey(self, command: messages.Command) -> messages.Finished | messages.Unfit | messages.Refused | None:
        try:
            match command:
                case messages.RunShare():
                    return self._run_share(command)
                case messages.RunJob():
                    return self._run_job(command.job)
                case messages.RunTrials():
                    return self._run_trials(command)
        except UsageError as error:
            return messages.Refused(self._copy.outward(str(error)))
        return None  # it was meant for work that has ended

    @contextlib.contextmanager
    def _open_run(self, deadline: float = 0.0) -> Iterator[Run]:
        self._copy.empty_scratch()
        run = self._engine.open_run(keep=False, deadline=deadline)
        self._link.attach(run)
        try:
            yield run
        finally:
            run.finish()

    def _unmet_requirements(self, job: Job) -> list[Incident]:
        if not job.settings.require or job.settings.require in self._met:
            return []
        from proctor._plan.request import RunRequest, Task
        from proctor._plan.requirement_checker import RequirementChecker
        from proctor._report.terminal.console import Terminal

        with self._open_run() as run:
            request = RunRequest("run", job.settings, [Task(job)])
            if not RequirementChecker(self._engine, run, request, Terminal(None)).check_whole_run():
                self._met.add(job.settings.require)
            return list(run.results.incidents)

    # Shares.

    def _run_share(self, command: messages.RunShare) -> messages.Finished | messages.Unfit:
        copy = self._copy
        job = coverage.measuring_into(copy.scratch, copy.job(command.job), command.measures_coverage)
        check_python(job.settings)
        if unmet := self._unmet_requirements(job):
            return messages.Unfit(unmet)
        if job.round != self._wiped_for:
            wipe(job.settings.wipe)
            self._wiped_for = job.round
        last_failed.write(copy.root, command.last_failed)
        with self._open_run() as run:
            self._step_has_ended, run.recorder.listener = False, self._pass_on
            if job.runner != "exec":
                step = run.execute(job, lambda tests, it: self._ask_for_share(job, tests, it.dist, it.maxfail))
            elif self._ask_for_share(job, [CollectedTest(job.name or shlex.join(job.args), "", 0)], "load", 0):
                step = run.execute(job)
            else:
                return messages.Finished()
            output = _tail(run.directory / step.log) if run.directory and step.log else b""
        return messages.Finished(output, coverage.data_files(copy.scratch, copy.outward))

    def _ask_for_share(self, job: Job, tests: Sequence[CollectedTest], dist: str, maxfail: int) -> list[int]:
        mask = Masker({**os.environ, **job.settings.env})
        listing = [test._replace(id=mask.name(self._copy.outward(test.id))) for test in tests]
        digest = hashlib.sha256("\0".join(test.id for test in listing).encode()).hexdigest()
        self._send(messages.Collected(digest))
        while isinstance(answer := self._link.receive(), messages.SendListing):
            self._send(messages.Listing(digest, listing, dist, maxfail))
        return answer.positions if isinstance(answer, messages.Take) else []

    def _pass_on(self, recorded: list[events.Event]) -> None:
        wanted: list[events.Event] = []
        for event in recorded:
            match event:
                case events.StepEnded():
                    self._step_has_ended = True
                    wanted.append(events.StepEnded(replace(event.step, root=self._copy.outward(event.step.root))))
                case events.Happened(Incident(kind="gate" | "burst")) if self._step_has_ended:
                    pass  # the client judges these over the whole run
                case events.StepStarted() | events.Held() | events.Sampled() | events.RunEnded():
                    pass
                case _:
                    wanted.append(event)
        if wanted:
            self._send(messages.Recorded(wanted))

    # Whole jobs, and trials.

    def _run_job(self, job: Job) -> messages.Finished | messages.Unfit:
        self._engine.discard_processes()
        self._copy.renew()
        job = self._copy.job(job)
        if unmet := self._unmet_requirements(job):
            return messages.Unfit(unmet)
        wipe(job.settings.wipe)
        with self._open_run(job.settings.deadline) as run:
            run.execute(job)
            summary = run.results.summary(so_far=run.elapsed())
        outward = self._copy.outward
        summary.tests = [replace(test, id=outward(test.id)) for test in summary.tests]
        summary.steps = [replace(step, root=outward(step.root)) for step in summary.steps]
        return messages.Finished(summary=summary)

    def _run_trials(self, command: messages.RunTrials) -> messages.Finished | messages.Unfit:
        argv = list(map(self._copy.inward, command.argv))
        arms = {name: self._copy.settings(settings) for name, settings in command.arms.items()}
        for settings in arms.values():
            if unmet := self._unmet_requirements(Job("exec", argv, settings)):
                return messages.Unfit(unmet)
        mask, unsent, sent_at = Masker(os.environ), list[TrialResult](), 0.0

        def upcoming() -> Iterator[tuple[str, Settings]]:
            self._send(messages.WantsTrials())
            while isinstance(batch := self._link.receive(), messages.Batch) and batch.arms:
                for position, arm in enumerate(batch.arms):
                    if position == len(batch.arms) // 2:  # so that the next batch is here in time
                        self._send(messages.WantsTrials())
                    wipe(arms[arm].wipe)
                    yield arm, arms[arm]

        def report(result: TrialResult) -> None:
            nonlocal sent_at
            unsent.append(result._replace(output=mask(result.output)) if result.output else result)
            if result.verdict != "passed" or time.monotonic() - sent_at > _PASSES_WAIT:
                self._send(messages.Tried(unsent))
                unsent.clear()
                sent_at = time.monotonic()

        self._engine.run_trials(argv, upcoming(), command.jobs, report)
        self._send(messages.Tried(unsent))
        return messages.Finished()


def _tail(log: Path) -> bytes:
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LONGEST_OUTPUT))
        return file.read(_LONGEST_OUTPUT)
    return b""


def main() -> None:
    with Engine() as engine:  # first, so that the link's threads leave the signals to it
        link = _Link()
        if isinstance(setup := link.receive(), messages.Setup):
            _Supervisor(engine, link, Copy(sys.argv[1], setup)).serve()
    os._exit(0)  # a thread is reading the input, which the interpreter would wait to close


if __name__ == "__main__":
    main()
