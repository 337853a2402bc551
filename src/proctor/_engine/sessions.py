"""Starts the processes of a suite, and tells each what its session is to do."""

import os
from collections import defaultdict
from typing import Any, Literal

from msgspec import Struct

from proctor._engine.environment import Environment
from proctor._engine.pool import Pool
from proctor._engine.preloading import Preloading
from proctor._engine.run_state import RunState
from proctor._engine.step import StepRecord
from proctor._model.experiment import experiment_spec
from proctor._model.job import Job
from proctor._os.keepers import Launch
from proctor._protocol import commands, messages
from proctor._schedule.catalog import Test
from proctor._schedule.decisions import Assignment
from proctor._schedule.rules import imported_modules
from proctor._worker import early, events
from proctor._worker.clock import Limits
from proctor._worker.place import Place
from proctor._worker.process import Process

_HOPELESS_AFTER = 3  # tests in a row whose process a longer-lived fixture's setup has ended


class Session(Struct, eq=False):
    """What the dispatcher remembers of one process."""

    number: int
    name: str
    role: Literal["lead", "worker"]
    assignment: Assignment
    process: Process
    node: messages.WorkerConfigured | None = None  # for a worker: what the lead has prepared for it
    is_connected: bool = False
    ready_at: float | None = None  # when its start-up was over
    collecting_since: float = 0.0
    collecting: str | None = None  # the module that it was last told to collect
    has_collected: bool = False
    finished_tests: int = 0
    timed_out: bool = False  # a test of its did, and was interrupted
    has_successor: bool = False
    is_explained: bool = False  # it has shown a reason for a status other than 0
    finished: messages.Finished | None = None
    workeroutput: dict[str, Any] | None = None
    added: dict[int, Test] = {}  # by the negative number that its agent gave each


class Sessions:
    def __init__(
        self, state: RunState, job: Job, environment: Environment, record: StepRecord, pool: Pool, narrows: bool
    ) -> None:
        self.live: dict[int, Session] = {}
        self.configured: messages.Configured | None = None  # by the first lead
        self.lost_modules: dict[str, str] = {}
        self.preloading = Preloading(state.resources, job)
        self._state = state
        self._job = job
        self._environment = environment
        self._record = record
        self._pool = pool
        self._launcher = state.resources.launcher
        self._argv = environment.agent_argv(job.runner)
        self._run_id = os.urandom(16).hex()  # xdist's testrun_uid
        self._narrows = narrows or job.order is not None or job.settings.shard is not None or bool(job.first)
        self._leads = 0
        self._fixture_victims: dict[str, set[Test]] = defaultdict(set)
        self._hopeless_fixtures: dict[str, str] = {}

    # Processes.

    def start_lead(self, number: int, assignment: Assignment) -> Session:
        job = self._job
        launch = self._launch("main", self._record.log, job.output != "log", assignment, {})
        if self._forks and (job.forked or assignment.purpose == "batch"):
            process = self._fork(launch, {}, "main", preloads=job.forked)
        else:
            process = self._launcher.start_agent(launch)
        return self._add(Session(number, "main", "lead", assignment, process), job.runner, launch)

    def start_worker(self, number: int, slot: int, assignment: Assignment) -> Session:
        assert self.configured
        name, configured = f"gw{slot}", self.configured
        launch = self._worker_launch(name, assignment, configured.workers, configured.captures)
        variables = {
            "PYTEST_XDIST_WORKER": name,
            "PYTEST_XDIST_WORKER_COUNT": str(configured.workers),
            "PYTEST_XDIST_TESTRUNUID": configured.run_id or self._run_id,
        }
        # Libraries read a directory's or a device's variable as they are imported, so such a template serves one slot.
        owner = name if self._job.settings.private or assignment.devices else None
        if self._forks and (owner is None or assignment.purpose != "suite" or self._job.forked):
            process = self._fork(launch, variables, owner, preloads=True)
        else:
            process = self._launcher.start_agent(early.with_variables(launch, variables))
        return self._add(Session(number, name, "worker", assignment, process), name, launch)

    def start_template_early(self) -> None:
        """Where workers are sure to come, their template can import pytest while the lead does."""
        settings = self._job.settings
        wants_workers = settings.workers or settings.isolate != "none"
        if wants_workers and self._forks and not (self._job.forked or settings.gpus or self._job.list_only):
            workers = settings.workers if isinstance(settings.workers, int) else 2 if settings.workers else 0
            if not settings.private or settings.isolate != "none":
                self._launcher.start_spare(self._worker_launch("gw0", Assignment("suite"), workers or 1, captures=True))

    def close(self) -> None:
        """When the last process is gone."""
        if obstacle := self._launcher.fork_obstacle:
            self._record.note(f"each process is started afresh instead of forked: after the imports {obstacle}")
        self.preloading.remember(on_disk=self._state.keep and self._job.settings.fast)
        self._start_next_template()

    def _start_next_template(self) -> None:
        """Under `watch`, the template for the next run imports what this one has, while nobody is waiting for it."""
        job = self._job
        if job.warm and self._forks and not job.settings.private and not job.settings.gpus:
            self.preloading = Preloading(self._state.resources, job)
            launch = self._launch("main", self._record.log, job.output != "log", Assignment("suite"), {})
            self._launcher.template_for(launch, self._template_imports(job.sys_path, preloads=True), "main")

    def renew_directories(self, session: Session) -> None:
        self._state.private.renew((self._job.round, session.name))

    @property
    def _forks(self) -> bool:
        return not self._job.settings.no_fork

    def _worker_launch(self, name: str, assignment: Assignment, workers: int, captures: bool) -> Launch:
        """A worker that runs beside no other may use the terminal, as for a debugger."""
        is_alone = workers == 1 and self._job.output != "log"
        log = self._record.log if is_alone or not captures else self._record.log_file(name) or os.devnull
        return self._launch(
            name, log, is_alone, assignment, dict(self.configured.environment) if self.configured else {}
        )

    def _launch(
        self, name: str, log: str, attached: bool, assignment: Assignment, changes: dict[str, str | None]
    ) -> Launch:
        return self._environment.launch(self._argv, (self._job.round, name), log, attached, assignment.devices, changes)

    def _fork(self, launch: Launch, variables: dict[str, str], owner: object, preloads: bool) -> Process:
        sys_path = tuple(self.configured.sys_path) if self.configured else self._job.sys_path
        return self._launcher.fork_agent(launch, variables, self._template_imports(sys_path, preloads), owner)

    def _template_imports(self, sys_path: tuple[str, ...], preloads: bool) -> commands.BecomeTemplate:
        settings = self._job.settings
        return commands.BecomeTemplate(
            plugins=self._state.resources.plugins,
            preload=settings.preload if preloads else (),
            optional=self.preloading.modules if preloads else (),
            sys_path=sys_path,
            stays_frozen=settings.fast or self._job.warm or bool(settings.preload) or settings.isolate != "none",
            outlasts_edits=self._job.warm,
        )

    def _add(self, session: Session, title: str, launch: Launch) -> Session:
        job, configured = self._job, self.configured
        place = Place(
            name=session.name,
            title=title,
            root=self._record.step.root,
            log="" if launch.stdout == self._record.log else launch.stdout,
            writes_to_console=not launch.stdout,
            uses_gpus=bool(session.assignment.devices),
        )
        limits = Limits(job.settings, job.limits, configured.timeout if configured else None)
        self._pool.add(session.number, session.process, place, limits)
        self.live[session.number] = session
        return session

    # Sessions.

    def begin(self, session: Session) -> None:
        """Send `Start`, as soon as the process has connected and, for a worker, the lead has prepared for it."""
        if session.is_connected and (session.role == "lead" or session.node):
            start = self._start(session)
            self._pool.workers[session.number].send(
                self._for_lead(session, start) if session.role == "lead" else self._for_worker(session, start)
            )

    def _start(self, session: Session) -> commands.Start:
        job, settings, configured = self._job, self._job.settings, self.configured
        assignment, process = session.assignment, session.process
        modules = imported_modules(job.modules, job.first) if assignment.modules is None else assignment.modules
        return commands.Start(
            role=session.role,
            args=job.args,
            run_id=self._run_id,
            keeper=(process.keeper and process.keeper.pid) or 0,
            supervisor=os.getpid(),
            scratch=self._state.private.scratch((job.round, session.name)),
            lost_modules=self.lost_modules | dict.fromkeys(assignment.skip, ""),
            hopeless_fixtures=self._hopeless_fixtures,
            experiment=experiment_spec(job),
            collects="list" if assignment.purpose == "list" else "on demand" if assignment.on_demand else "all",
            modules=modules,
            selected_elsewhere=assignment.purpose == "batch" and assignment.modules is not None,
            preload=settings.preload if session.role == "worker" and not process.template else (),
            preloaded=process.template is not None,
            lists_preloadable=self.preloading.is_on,
            sys_path=tuple(configured.sys_path) if configured else (),
            foreign=settings.python is not None,
            fast=settings.fast,
            timings=settings.timings,
            retry_on=settings.retry_on,
            junitxml=settings.junitxml,
            random_seed=configured.random_seed if configured else job.random_seed,
            short_options=job.short_options,
            caller_path=job.sys_path,
            coverage=job.coverage or None,
            narrows=self._narrows,
        )

    def _for_lead(self, session: Session, start: commands.Start) -> commands.Start:
        job, settings, step = self._job, self._job.settings, self._record.step
        workers: int | str | None = settings.workers
        if job.order is not None and (len(job.order) > 1 or not workers):
            workers = len(job.order) if len(job.order) > 1 else 0
        elif isinstance(workers, str) and settings.cpus:
            workers = step.cpus
        self._leads += 1
        return start._replace(
            workers=0 if self.configured else workers,
            dist=settings.dist,
            cpus=step.cpus,
            isolated=settings.isolate != "none" and not self.configured,
            lists_only=job.list_only,
            successor=self._leads - 1,
            replays=session.assignment.reports,
            elapsed=self._state.elapsed() - step.start,
            workers_preload=settings.preload,
        )

    def _for_worker(self, session: Session, start: commands.Start) -> commands.Start:
        assert session.node
        return start._replace(workerinput=session.node.workerinput, basetemp=session.node.basetemp)

    def note_fixture(self, tried: events.FixtureTried) -> None:
        """Without this, a fixture that ends every process would cost a restart for each of its tests."""
        victims = self._fixture_victims[tried.name]
        if not tried.trouble:
            victims.clear()
            return
        victims.add(tried.test)
        if len(victims) >= _HOPELESS_AFTER:
            reason = f"not tried again, for {_HOPELESS_AFTER} tests have already {tried.trouble}"
            self._hopeless_fixtures[tried.name] = reason
