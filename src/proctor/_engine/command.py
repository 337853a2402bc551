"""`exec`: any command as one test."""

import contextlib
import shlex
import textwrap

from proctor._engine.environment import Environment
from proctor._engine.output_tap import OutputTap
from proctor._engine.pool import Pool
from proctor._engine.run_state import RunState
from proctor._engine.step import StepRecord
from proctor._model import events as journal
from proctor._model.job import Job
from proctor._model.overrides import OptionResolver
from proctor._model.settings import RETRY_CAUSES, Settings
from proctor._model.summary import BAD, Attempt
from proctor._os.keepers import Launch
from proctor._protocol.messages import CollectedTest
from proctor._schedule.catalog import Catalog, Test
from proctor._worker import events
from proctor._worker.clock import Limits
from proctor._worker.place import Place


def as_test(name: str) -> Test:
    return Catalog(OptionResolver(())).add_unplaced(CollectedTest(name, "", 0))[0]


def start_command(state: RunState, pool: Pool, number: int, test: Test, launch: Launch, settings: Settings) -> None:
    """The one way in which a command is run, for `exec` and for the trials of `compare`."""
    writes_to_console = launch.foreground and not launch.stdout.endswith(".log")
    log = "" if writes_to_console else launch.stdout
    place = Place("main", test.id, "", log, writes_to_console, uses_gpus=settings.gpus is not None)
    worker = pool.add(number, state.resources.launcher.start_command(launch), place, Limits(settings))
    worker.progress.begin_command(test, state.now())


class Command:
    def __init__(self, state: RunState, job: Job, environment: Environment, record: StepRecord, pool: Pool) -> None:
        self._state = state
        self._job = job
        self._environment = environment
        self._record = record
        self._pool = pool
        self._test = as_test(job.name or shlex.join(job.args))
        self._owner = (job.round, "main")

    def run(self) -> None:
        settings = self._job.settings
        self._record.record(journal.Selected([(self._test.id, "")]))
        for retries_left in range(settings.retries, -1, -1):
            attempt = self._attempt()
            self._record.step.runner_status = attempt.status or 0
            if attempt.verdict in ("crashed", "timeout"):
                self._state.private.renew(self._owner)
            if not retries_left or RETRY_CAUSES.get(attempt.verdict) not in settings.retry_on or self._pool.now.stop:
                return
            self._record.say(f"{self._test.id}: {attempt.message}; trying again")
            if not self._pause(settings.retry_delay):
                return

    def _pause(self, seconds: float) -> bool:
        """Returns whether the run goes on."""
        pool = self._pool
        until = pool.now.clock + seconds
        while pool.now.clock < until and not pool.now.stop:
            pool.wait(until)
            self._record.flush(pool.now)
        return not pool.now.stop

    def _attempt(self) -> Attempt:
        job, environment, record, pool = self._job, self._environment, self._record, self._pool
        launch = environment.launch(job.args, self._owner, record.log, job.output != "log", environment.own_devices)
        with contextlib.closing(OutputTap(launch, self._state.recorder.directory)) as tap:
            start_command(self._state, pool, 0, self._test, tap.launch, job.settings)
            record.began(0, "main", None, self._state.elapsed())
            last: list[object] = []
            while pool.workers:
                for _, event in pool.poll(pool.wait()):
                    if isinstance(event, events.Slow):
                        record.say(event.text)
                    else:
                        last.append(event)
                record.flush(pool.now)
            while not tap.finish() and not self._state.now().stop:
                self._state.resources.signals.read()
            return self._conclude(last, tap.tails())

    def _conclude(self, last: list[object], output: dict[str, str]) -> Attempt:
        """`output` is the end of what the command wrote to proctor's own streams."""
        record, attempt = self._record, Attempt(verdict="not_run")
        quoted = "".join(f"\ncaptured {name}:\n{textwrap.indent(text.rstrip(), '  ')}" for name, text in output.items())
        for event in last:
            match event:
                case events.TestEnded(attempts=[attempt]):
                    attempt.call_duration = attempt.duration
                    if attempt.verdict in BAD:
                        attempt.output = attempt.output or output
                        attempt.detail += quoted * bool(attempt.detail)
                    record.attempted(0, [attempt])
                case events.Happened():
                    record.happened(event.incident, "main")
                case events.CutShort():
                    record.cut_short(event)
                case events.Seen(what="note"):
                    record.note(str(event.facts["text"]))
                case events.WorkerExit():
                    if event.incident:
                        event.incident.report += quoted
                        record.happened(event.incident, "main")
                    if event.status and event.status.errno:
                        record.say(attempt.message)
        return attempt
