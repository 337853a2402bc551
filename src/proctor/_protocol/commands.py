"""From the supervisor to an agent."""

from typing import Any, Literal, NamedTuple

from .messages import TestPhase


class Start(NamedTuple):
    """Run one session. No code of the user's runs in a process before this or `BecomeTemplate` arrives."""

    role: Literal["lead", "worker"]
    args: list[str]
    run_id: str
    keeper: int  # the pid of the process on which this one's orphans land
    supervisor: int  # its pid
    scratch: str  # a directory for `proctor.testing` that lasts as long as a --private one; it may not exist yet
    lost_modules: dict[str, str]  # not to be imported, since they ended an earlier process; each with how
    hopeless_fixtures: dict[str, str]  # to be failed without trying; each with why
    experiment: dict[str, Any]
    # "list": send `Listed` and leave. "on demand": send `Listed` and then obey `Collect`; but where the whole suite is
    # needed, and under unittest, it is as "all" and no `Listed` is sent.
    collects: Literal["all", "list", "on demand"] = "all"
    modules: tuple[str, ...] | None = None  # import no test module but these
    selected_elsewhere: bool = False  # keep what a hook would deselect: another process has fixed the selection
    preload: tuple[str, ...] = ()  # to import first, in a process that no template has imported them for
    preloaded: bool = False  # something was imported before pytest began, here or in the template
    lists_preloadable: bool = False  # send `messages.Preloadable`
    sys_path: tuple[str, ...] = ()  # the lead's, in which `preload` is looked for
    foreign: bool = False  # the interpreter is the user's own choice, by --python
    fast: bool = False
    narrows: bool = False  # the supervisor will leave out or repeat some of the collected tests, as for a shard
    timings: bool = False
    retry_on: tuple[str, ...] = ()
    junitxml: str | None = None
    random_seed: int | None = None
    short_options: tuple[str, ...] = ()  # proctor's options as they were typed, which no conftest may define too
    caller_path: tuple[str, ...] = ()  # under `pytest --proctor`: the caller's `sys.path`, which replaces the process's
    coverage: dict[str, Any] | None = None  # under `coverage run`: the arguments for a `Coverage` of its own

    # For a lead.
    workers: int | str | None = None  # None leaves it to pytest's configuration
    dist: str | None = None
    cpus: int = 1
    isolated: bool = False
    lists_only: bool = False
    successor: int = 0  # how many leads came before it
    replays: bool = False  # a successor first replays, quietly, the tests that are already done
    elapsed: float = 0.0  # seconds since the first lead began
    workers_preload: tuple[str, ...] = ()  # what its workers import before pytest-cov starts, and so cannot measure

    # For a worker.
    workerinput: dict[str, Any] | None = None
    basetemp: str | None = None


class Select(NamedTuple):
    """A serial lead's answer to `messages.Collected`. One `RunTests` follows."""

    positions: list[int] | None  # of the selected tests, in order; None if it keeps what it collected
    total: int  # the tests of the whole run


class RunTests(NamedTuple):
    """Add these to the queue. A position occurs twice where a test is to run twice."""

    tests: list[int]
    positions: list[int]
    retryable: list[int]  # those of `tests` that have a retry left
    quarantined: list[int]  # those whose failure must not count for the runner's status or for `-x`
    last: bool  # no more will come


class Hint(NamedTuple):
    """The next test cannot be handed out yet. The teardown goes on, and keeps the fixtures that this one would use."""

    position: int | None  # None: those that the running test uses


class Collect(NamedTuple):
    """When the running test is over, collect this module too, and send `messages.Collected`."""

    module: str


class Recall(NamedTuple):
    """Empty the queue, and answer with `messages.Returned`.

    An agent reads its commands after it has announced a teardown and before it picks its next test. So while a test
    is still in its setup or call, the supervisor may hand out the recalled tests without waiting for the answer.
    """

    last: bool  # no more tests will come


class Interrupt(NamedTuple):
    """Raise an exception in this phase, if the process is still in it.

    A signal follows, so that this gets read. The agent ignores a signal that finds it in the middle of a message, so
    the signal is repeated until `messages.Interrupted` arrives or the process moves on.
    """

    test: int
    phase: TestPhase
    text: str
    ends_run: bool  # the test is cut short rather than failed: tear everything down, and leave with status 1
    last: bool = False  # run no test after this one: the rest need a new process, for its new --private directories


class Proceed(NamedTuple):
    pass


class Replay(NamedTuple):
    """The answer to `messages.WantsReplay`."""

    data: bytes  # the next part of the stream of `replay` records; it may end within one
    workers: list[str]  # lines that show what each worker is running
    ended: bool


class Finish(NamedTuple):
    """The answer to `messages.QueueEmpty`."""

    has_successor: bool  # another lead follows, and reports for this one too: close quietly, and judge no gate


class BecomeTemplate(NamedTuple):
    """Import all this, answer with `messages.TemplateReady`, and then obey `Fork`."""

    plugins: tuple[str, ...]
    preload: tuple[str, ...]
    optional: tuple[str, ...]  # more to preload, where a failure is no error
    sys_path: tuple[str, ...]
    stays_frozen: bool  # the forks' garbage collector never looks at what the template has imported
    outlasts_edits: bool = False  # under `watch`, so it must hold none of the project's own code


class Fork(NamedTuple):
    """Fork a keeper, and below it a process that connects as any new agent does.

    The keeper's end of its connection to the supervisor comes with this command, as a shared file.
    """

    link: str  # what the variable `LINK_VARIABLE` would hold
    environment: dict[str, str]  # the variables in which it differs from the template
    log: str  # where both output streams go; empty to keep the template's
    foreground: bool
