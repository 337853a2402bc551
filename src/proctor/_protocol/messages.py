"""From an agent to the supervisor. Times named `clock` are readings of `time.monotonic`."""

from typing import Any, Literal, NamedTuple

TestPhase = Literal["setup", "call", "teardown"]
Scope = Literal["test", "module", "session"]  # how long a process's owner lasts; "module" is all that lies between
Identity = tuple[int, int]  # a pid and its start time


# Start-up.


class Hello(NamedTuple):
    """The first message on each connection. An agent connects again if a test has closed its socket."""

    token: str
    pid: int


class SharedFile(NamedTuple):
    """An open file that the supervisor can still read when the process is dead."""

    name: Literal["stacks", "stdout", "stderr"]
    handle: int


class Refused(NamedTuple):
    """The run cannot be done as it was asked for. The agent then exits with status 4."""

    reason: str


class RunsNoTests(NamedTuple):
    """The session was asked for something else than running tests, such as `--collect-only`."""


class JUnitFile(NamedTuple):
    """pytest's own configuration asks for a JUnit file here."""

    path: str


class Configured(NamedTuple):
    """What a lead has learnt from its options, its configuration and its plugins."""

    root: str
    python: str
    sys_path: list[str]
    workers: int  # 0 is serial
    dist: str
    captures: bool  # whether the tests' output is captured, rather than printed as it comes
    maxfail: int = 0
    continues_after_errors: bool = False  # of collection
    plugins: tuple[str, ...] = ()  # the modules of installed plugins, which a template may import
    environment: tuple[tuple[str, str | None], ...] = ()  # what conftests have set, or removed, for the workers
    timeout: tuple[float, bool] | None = None  # pytest-timeout's seconds, and whether they are for the call alone
    session_timeout: float = 0.0
    max_restarts: int | None = None  # xdist's --max-worker-restart
    ramp: float = 0.0  # seconds over which the workers' starts are spread
    has_scheduler: bool = False  # it will answer `replay.Selected` with `Planned`
    handles_crashes: bool = False  # it will answer each worker's death in a test with `CrashHandled`
    random_seed: int | None = None
    run_id: str | None = None  # xdist's --testrunuid
    junit: dict[str, Any] | None = None  # the fields of `JUnitOptions`
    collects_all: bool = False  # no path, name, `-k` or the like leaves out a part of the suite


class Ready(NamedTuple):
    """Start-up is over, and collection begins."""


class Variables(NamedTuple):
    """Environment variables that were set in the process. It is sent ahead of any text that may quote a secret."""

    values: dict[str, str]


# Collection.


class Collecting(NamedTuple):
    module: str | None  # None between modules


class ModuleReport(NamedTuple):
    """A collector failed or skipped, or passed after failing in the last run."""

    name: str
    module: str | None
    outcome: Literal["passed", "failed", "skipped"]
    message: str
    detail: str
    file: str
    line: int
    data: Any  # from which a lead replays it


class Listed(NamedTuple):
    """The test modules, found without importing them."""

    modules: list[str]
    needs_whole_suite: bool  # some hook may choose or order tests by looking at all of them


class CollectedTest(NamedTuple):
    id: str
    module: str
    rank: int  # its place in the order of collection, before any hook reordered the tests
    marks: tuple[tuple[tuple[Any, ...], dict[str, Any]], ...] = ()  # each `proctor` mark's arguments, closest first
    timeout: tuple[float, bool] | None = None  # its `timeout` mark, as in `Configured`
    timed_by_plugin: bool = False  # pytest-timeout keeps its own timer for it
    group: str = ""  # its `xdist_group`
    scope: str = ""  # the id of its class
    shares: Literal["", "module", "suite"] = ""  # the reach of the fixtures that running it out of order would rebuild


class Collected(NamedTuple):
    """After `commands.Collect` it holds only the new tests, whose positions follow those of the earlier ones."""

    deselected: list[str]
    # "kept": a hook or an option may have an opinion, so slow tests get no head start.
    # "strict": one has set the order, so no worker may run a test after a later one.
    order: Literal["free", "kept", "strict"]
    tests: list[CollectedTest]


class Preloadable(NamedTuple):
    """The installed libraries that this process has imported. They add to those of other processes and runs."""

    modules: list[str]  # a template may import these, in this order
    prepared: list[str]  # but never these, since the suite had first changed a variable or a module
    too_early: bool  # this process's template has imported one of those; the agent waits for `commands.Proceed`


# Tests.


class WantsTests(NamedTuple):
    """A worker's queue is empty, and it waits for a command."""

    running: int | None  # the test whose teardown needs to know what comes next


class Returned(NamedTuple):
    """The answer to `commands.Recall`: the tests that were still queued."""

    tests: list[int]


class Added(NamedTuple):
    """A plugin is about to run a test that this process was not given. The agent gives it a negative number."""

    test: int
    id: str
    module: str


class TestStarted(NamedTuple):
    """And with it its setup."""

    test: int
    clock: float


class PhaseStarted(NamedTuple):
    test: int
    phase: TestPhase


class PhaseRaised(NamedTuple):
    """The phase ended in an exception. The time that it takes to write the traceback is not the test's."""


class Pausing(NamedTuple):
    """A plugin waits this long before it reruns the test."""

    seconds: float


class FixtureStarted(NamedTuple):
    """A fixture that lasts longer than one test is being set up or torn down."""

    name: str
    phase: Literal["setup", "teardown"]


class FixtureFinished(NamedTuple):
    pass


class Passed(NamedTuple):
    """A phase passed with nothing attached, so a few numbers stand for its whole report."""

    test: int
    phase: TestPhase
    duration: float
    data: Any  # from which a lead replays it


class Report(NamedTuple):
    """Any other report of a phase or a subtest."""

    test: int
    phase: TestPhase
    outcome: Literal["passed", "failed", "skipped", "xfailed", "xpassed", "rerun"]  # rerun: by a plugin, in place
    duration: float
    data: Any  # from which a lead replays it
    message: str = ""
    detail: str = ""
    file: str = ""
    line: int = 0
    output: dict[str, str] | None = None
    properties: tuple[tuple[str, str], ...] = ()
    subtest: bool = False
    retry: bool = False  # the runner was kept from counting this failure, because proctor is to retry the test


class Interrupted(NamedTuple):
    """The answer to `commands.Interrupt`, sent just before the exception is raised."""

    processes: list[Identity]  # those that the test itself started, which the supervisor now ends


class TestFinished(NamedTuple):
    test: int
    complete: bool  # false if it was cut short
    line: int = 0  # of its definition, from 1
    memory: int = 0  # the process's peak during the test, in bytes
    memory_gained: int = 0
    cpu: float | None = None  # with --timings
    cpu_wait: float | None = None


class JUnitValue(NamedTuple):
    """From `record_testsuite_property`, `record_xml_attribute`, or a plugin that writes to pytest's JUnit writer."""

    kind: Literal["suite", "property", "attribute"]
    name: str
    value: str


class WarningRecorded(NamedTuple):
    repeats: bool  # every process that collects meets it, and it is to be shown once
    data: Any  # from which a lead replays it


class Debugger(NamedTuple):
    entered: bool


class FixtureError(NamedTuple):
    """A teardown failed between tests, where no test can be blamed."""

    detail: str
    report: str


class FixtureDurations(NamedTuple):
    """With `--timings`, at the session's end."""

    seconds: dict[str, float]


# Child processes.


class Owned(NamedTuple):
    process: Identity
    owner: str | None  # a test, a fixture or a module; None is the session itself
    scope: Scope


class Leaked(NamedTuple):
    """These have outlasted their owner. The agent waits for `commands.Proceed`."""

    processes: list[Identity]
    owner: str | None
    scope: Scope


class ChildDied(NamedTuple):
    """A phase ended in a `CalledProcessError` for a signal."""

    program: str
    signal: str


class Observed(NamedTuple):
    """From `proctor.testing`."""

    what: str
    clock: float
    facts: dict[str, Any]


class CleanupAdded(NamedTuple):
    """A command to run if this process dies. The agent waits for `commands.Proceed`."""

    key: str
    argv: list[str]
    env: dict[str, str]
    cwd: str
    timeout: float


class CleanupRemoved(NamedTuple):
    """The process is about to run that command itself."""

    key: str


# From a lead.


class WantsReplay(NamedTuple):
    """It waits for `commands.Replay`."""

    wants_to_stop: bool  # as after `-x`
    shows_workers: bool  # it has a terminal on which to show what each worker is running


class WorkerConfigured(NamedTuple):
    """The answer to `replay.WorkerStarting`."""

    worker: int
    workerinput: dict[str, Any]
    basetemp: str | None


class Planned(NamedTuple):
    """How a suite's own xdist scheduler divides the selection: for each worker, the numbers of its tests in order."""

    lanes: list[list[int]]


class CrashHandled(NamedTuple):
    """What `pytest_handlecrashitem` made of a death."""

    test: int
    run_again: bool


class QueueEmpty(NamedTuple):
    """A serial lead has run its tests, and waits for `commands.Finish`."""


class WantsJUnit(NamedTuple):
    """pytest's closing hooks are about to run, and may read the JUnit file. It waits for `commands.Proceed`."""


# The end.


class Stopping(NamedTuple):
    """The session leaves before its work is done."""

    kind: Literal["usage", "internal", "interrupt", "exit", "shouldfail", "shouldstop"]
    reason: str  # in a line
    status: int | None
    report: str = ""  # a traceback


class Closing(NamedTuple):
    """No further test runs in this process."""


class Finishing(NamedTuple):
    """The closing hooks begin. The status is said now, since some suites leave by `os._exit` in one of them."""

    status: int


class WorkerOutput(NamedTuple):
    """xdist's `workeroutput`."""

    output: dict[str, Any]


class Finished(NamedTuple):
    """The runner has its final status. It is sent again after `pytest_unconfigure`, with `exiting` set."""

    status: int
    exiting: bool = False  # only the interpreter's exit is left
    reason: str = ""  # where no test explains a status other than 0: the line that does, such as a coverage threshold
    output: str = ""  # and what the runner printed last


# From a template.


class TemplateReady(NamedTuple):
    obstacle: str  # why it must not be forked; empty if it may be
