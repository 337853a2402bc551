"""The summary of a run: the `proctor.run/1` format, and what every report is made from.

Times named `start`, `at` and `until` are seconds since the run began. Fields may be added, with a default;
none may be renamed or removed.
"""

from typing import Any, Literal, get_args

from msgspec import Struct, field

from proctor._model.settings import Settings

SCHEMA = "proctor.run/1"

Verdict = Literal["passed", "failed", "skipped", "xfailed", "xpassed", "crashed", "timeout", "not_run"]
Phase = Literal["startup", "collect", "setup", "call", "teardown", "shutdown", "run"]
IncidentKind = Literal["crash", "timeout", "leak", "gate", "burst", "error", "memory", "interrupted"]
Stall = Literal["blocked", "spinning", "starved", "stopped"]
Runner = Literal["pytest", "unittest", "exec"]

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
BAD: frozenset[Verdict] = frozenset({"failed", "crashed", "timeout"})
RAN: frozenset[Verdict] = frozenset({"passed", "failed", "xfailed", "xpassed"})


def _always(value: Any) -> Any:
    """A default value that is still written to the JSON, so that readers can rely on the field being there."""
    return field(default_factory=lambda: value)


class Record(Struct, kw_only=True, omit_defaults=True, gc=False):
    """Fields left at their default are not written."""


class Activity(Record, kw_only=True):
    """Something timed within an attempt: a span, a child process, a service."""

    kind: Literal["span", "process", "service"]
    name: str
    start: float
    duration: float
    pid: int | None = None
    outcome: str = ""


class Attempt(Record, kw_only=True):
    """One try at one test."""

    verdict: Verdict
    phase: Phase = _always("call")  # the first bad phase, the one that skipped, or else "call"
    worker: str = _always("main")  # "gw0", ...; "main" where the lead or a command ran it
    pid: int | None = _always(None)
    signal: str | None = _always(None)  # what the test's own process died of
    duration: float = _always(0.0)  # setup, call and teardown together
    start: float = 0.0
    call_duration: float = 0.0
    status: int | None = None  # the exit status of a command, or of a process that left mid-test
    message: str = ""  # the failure in short, or the reason of a skip or an xfail
    detail: str = ""  # the traceback, or the report of a crash or a stall
    file: str = ""  # where it failed or skipped, relative to the step's root if it lies there
    line: int = 0  # from 1
    output: dict[str, str] = {}  # "stdout", "stderr", "log", ...; of good attempts only if junit_logging asks
    properties: list[tuple[str, str]] = []
    xml_attributes: dict[str, str] = {}
    activities: list[Activity] = []
    memory_gained: int = 0  # bytes by which its worker was larger after it than before
    cpu: float | None = None  # with --timings: CPU seconds of the process and the children that it waited for
    cpu_wait: float | None = None  # with --timings: seconds spent waiting for a CPU
    memory: int = 0  # the peak, in bytes, of its process and that one's descendants
    leaks_alive: int = 0  # leaked processes that were alive when it began


class TestResult(Record, kw_only=True):
    """One selected test in one step and round. With no attempt it is `not_run`."""

    __test__ = False

    id: str
    verdict: Verdict
    flaky: bool = _always(False)
    attempts: list[Attempt] = field(default_factory=lambda: [])
    step: str | None = _always(None)
    round: int = _always(1)
    module: str = ""  # the path in a pytest id, or unittest's dotted module
    line: int = 0  # of its definition, from 1; known where it failed or JUnit's xunit1 family asks
    alone: Verdict | None = None
    quarantined: str = ""  # the reason; such a test decides no status and is no evidence
    quarantined_until: str = ""  # an ISO date
    shard: int | None = None  # in a merged run: the index of the shard that it belongs to


class Process(Record, kw_only=True):
    """A process as it was seen at an incident."""

    pid: int
    parent: int = 0
    command: str = ""
    state: str = ""  # "running", "sleeping", "stopped", ...
    waits_on: str = ""
    cpu: float = 0.0  # the share of the sample that it ran, 1 for one whole CPU
    cpu_wait: float = 0.0  # the share that it waited for a CPU
    memory: int = 0  # resident bytes, with each shared page divided among its users
    stack: str = ""
    label: str = ""  # "rank 1", "leaked by test_a.py::test_b"


class Incident(Record, kw_only=True):
    """Something that happened besides the tests' own outcomes."""

    kind: IncidentKind
    phase: Phase
    subject: str | None = _always(None)
    detail: str = _always("")  # one line
    stall: Stall | None = None
    report: str = ""  # all of it as text: tree, stacks, output
    processes: list[Process] = []
    signal: str | None = None  # of a death by signal, the test's own or its child's
    module: str = ""  # of the test or the file concerned
    step: str | None = None
    round: int = 1
    worker: str | None = None
    at: float = 0.0
    until: float | None = None  # a leak's or a burst's end
    fatal: bool = False  # it makes the run red by itself, whatever the tests' verdicts
    quarantined: bool = False  # it belongs to a quarantined test, and so decides no status
    shard: int | None = None  # in a merged run: the index of the shard that it happened in


class ModuleResult(Record, kw_only=True):
    """A module that gave no tests, because it skipped itself or could not be collected."""

    id: str
    verdict: Literal["skipped", "failed"]
    message: str = ""
    detail: str = ""
    file: str = ""
    line: int = 0


class Shard(Record, kw_only=True):
    """Which share a step ran, and of what."""

    index: int  # from 1
    count: int
    selected: int = 0  # tests in all the shards together
    selection: str = ""  # a digest of their ids
    by_function: bool = False  # a function's parameters stayed together, and the digest leaves them out of each id


class Artifact(Record, kw_only=True):
    path: str
    sha256: str
    size: int
    kept: str = ""  # relative to the run's directory


class JUnitOptions(Record, kw_only=True):
    """pytest's `junit_*` settings, and the properties of the whole suite."""

    suite_name: str = "pytest"
    prefix: str = ""
    family: str = "xunit2"
    logging: str = "no"
    log_passing_tests: bool = True
    duration_report: str = "total"
    properties: list[tuple[str, str]] = []


class Step(Record, kw_only=True):
    """One command in one round. A run that is no plan has one step a round, without a name."""

    name: str | None = _always(None)
    round: int = _always(1)
    runner: Runner
    args: list[str] = []
    settings: Settings = field(default_factory=Settings)  # secret values of --env are masked
    state: Literal["ran", "skipped", "not_run"] = _always("ran")  # skipped is by the plan's own wish
    reason: str = ""  # why it did not run, or was ended early
    exit_code: int = _always(0)
    runner_status: int = 0  # what pytest, unittest or the command itself said
    gated: bool = True  # false for modes that run no test on purpose
    start: float = 0.0
    duration: float = 0.0
    collection_duration: float = 0.0  # of the collection that fixed the selection
    fixture_durations: dict[str, float] = {}  # with --timings: each fixture's setups and teardowns, added up
    root: str = ""  # pytest's rootdir, or the working directory; test ids and files are relative to it
    log: str = ""  # its output, relative to the run's directory, where that was kept
    hash_seed: str = ""
    random_seed: int | None = None  # pytest-randomly's
    cpus: int = 0  # how many it could use
    workers: int = 0  # 0 is serial
    python: str = ""  # the version that ran the tests
    packages: dict[str, str] = {}  # name to version, in that interpreter
    reported: bool = False  # the runner lived to print its own account of the failures
    modules: list[ModuleResult] = []
    shard: Shard | None = None
    junit: JUnitOptions = field(default_factory=JUnitOptions)
    artifacts: list[Artifact] = []


class Machine(Record, kw_only=True):
    host: str = ""
    platform: str = ""
    cpus: int = 0
    gpus: list[str] = []  # "0: NVIDIA H100"; listed only when an option asks about GPUs
    variables: list[str] = []  # the names in the environment
    values: dict[str, str] = {}  # of a short list that is known to be safe
    limits: dict[str, int] = {}  # the soft resource limits, named as for --ulimit; -1 is none


class Sample(Record, kw_only=True):
    at: float
    pressure: float  # the share of the time since the last sample in which some process waited for a CPU


class MergedShard(Record, kw_only=True):
    """One shard of a merged run, as it recorded itself. Its tests and incidents are among the run's."""

    index: int  # from 1
    count: int
    lane: str  # "shard2", or a cluster's host; its workers are named "shard2/gw0"
    exit_code: int
    reason: str = ""
    counts: dict[Verdict, int] = {}
    source: str = ""  # the file that it was read from
    id: str = ""
    started: float = 0.0  # seconds since the epoch
    duration: float = 0.0
    cwd: str = ""
    commit: str | None = None
    machine: Machine = field(default_factory=Machine)
    steps: list[Step] = []


class Summary(Record, kw_only=True):
    """A whole run."""

    schema: str = _always(SCHEMA)
    exit_code: int
    reason: str = ""  # why the run is not green, in one sentence
    counts: dict[Verdict, int]
    tests: list[TestResult] = field(default_factory=lambda: [])
    incidents: list[Incident] = field(default_factory=lambda: [])
    id: str = ""
    version: str = ""  # proctor's
    command: str = ""  # "run", "unittest", "exec", "plan" or "merge"
    plan: str | None = None
    started: float = 0.0  # seconds since the epoch
    duration: float = 0.0
    cwd: str = ""
    commit: str | None = None
    branch: str | None = None
    machine: Machine = field(default_factory=Machine)
    steps: list[Step] = []
    notes: list[str] = []  # worth saying, though nothing went wrong
    samples: list[Sample] = []
    shards: list[MergedShard] = []  # of a merged run
