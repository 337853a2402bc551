"""The journal's events, one JSON object a line. Steps run one at a time, and a test's index counts within its step."""

from msgspec import Struct

from proctor._model.summary import Artifact, Attempt, Incident, Machine, Sample, Step, Verdict

JOURNAL_FORMAT = "proctor.journal/1"


class _Event(Struct, tag_field="event", tag=True, omit_defaults=True, gc=False):
    pass


class RunStarted(_Event):
    format: str
    id: str
    version: str
    command: str
    plan: str | None
    started: float
    cwd: str
    commit: str | None
    branch: str | None
    machine: Machine


class StepStarted(_Event):
    step: Step


class Selected(_Event):
    """More tests join the step. Each is its id, and its module."""

    tests: list[tuple[str, str]]


class Held(_Event):
    """Only the journals of release 0.1 have it."""

    worker: str
    tests: list[int]


class Quarantined(_Event):
    test: int
    reason: str
    until: str = ""


class Began(_Event):
    """A test has begun an attempt, so that a journal which is cut off can name it."""

    test: int
    worker: str
    pid: int | None
    at: float


class Attempted(_Event):
    test: int
    attempt: Attempt
    line: int = 0


class Happened(_Event):
    incident: Incident


class LeakEnded(_Event):
    pid: int
    at: float


class Observed(_Event):
    """What `proctor.testing` saw, as it happened."""

    what: str
    at: float
    test: int | None
    facts: dict[str, str | float | None]


class Noted(_Event):
    text: str


class Sampled(_Event):
    sample: Sample


class StepEnded(_Event):
    """The step again, with all that was learnt while it ran."""

    step: Step


class ArtifactKept(_Event):
    """It belongs to the latest step."""

    artifact: Artifact


class Rechecked(_Event):
    test: int  # an index into the summary's tests, over all steps
    verdict: Verdict


class RunEnded(_Event):
    duration: float
    signal: int | None = None  # the one that told proctor to stop


Event = (
    RunStarted
    | StepStarted
    | Selected
    | Held
    | Quarantined
    | Began
    | Attempted
    | Happened
    | LeakEnded
    | Observed
    | Noted
    | Sampled
    | StepEnded
    | ArtifactKept
    | Rechecked
    | RunEnded
)
