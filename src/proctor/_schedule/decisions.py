"""What the scheduler answers with. A `worker` is the number of one process, and a `slot` is the place that it fills."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from proctor._schedule.catalog import Test
from proctor._schedule.selection import Selection


@dataclass(frozen=True)
class Assignment:
    """What a process is started for.

    - suite: collect the suite, and run one shared batch after another.
    - batch: run one batch of known tests, in a fresh process.
    - module: collect one module, add its tests to the selection, and run them.
    - list: find the modules, and import none.
    - survey: collect, and run nothing.
    """

    purpose: Literal["suite", "batch", "module", "list", "survey"]
    modules: tuple[str, ...] | None = None  # import no others
    skip: tuple[str, ...] = ()  # do not import these
    on_demand: bool = False  # import a module only when told to
    gpus: int = 0  # how many are its own
    devices: tuple[str, ...] = ()  # those that it sees; none leaves that as it is
    reports: bool = False  # it is a serial lead that knows of all tests so far, and so can print the final report


@dataclass(frozen=True)
class StartWorker:
    worker: int
    slot: int
    assignment: Assignment
    delay: float = 0.0


@dataclass(frozen=True)
class AddTests:
    """They join the run. This comes before any other decision that names them."""

    tests: Sequence[Test]
    deselected: Sequence[str] = ()
    complete: bool = True  # no more are expected
    selection: Selection | None = None


@dataclass(frozen=True)
class TellSelection:
    """To a serial lead, ahead of its tests."""

    worker: int
    positions: list[int] | None
    total: int


@dataclass(frozen=True)
class GiveTests:
    worker: int
    tests: Sequence[Test]
    positions: list[int]
    retryable: list[int]
    last: bool


@dataclass(frozen=True)
class GiveHint:
    worker: int
    position: int | None


@dataclass(frozen=True)
class CollectModule:
    worker: int
    module: str


@dataclass(frozen=True)
class RecallTests:
    worker: int
    last: bool  # the worker is to finish


@dataclass(frozen=True)
class SkipTest:
    """It stays `not_run`."""

    test: Test
    devices: int | None  # how many GPUs there are, if it needs more; None if a process did not collect it


@dataclass(frozen=True)
class FailedStart:
    count: int  # in a row, in this slot
    given_up: bool


@dataclass(frozen=True)
class FatalImport:
    module: str
    given_up: bool


@dataclass(frozen=True)
class BlameTest:
    """New processes keep dying just before it, so the death is taken for its own."""

    test: Test


@dataclass(frozen=True)
class TooManyRestarts:
    limit: int


Decision = (
    StartWorker
    | AddTests
    | TellSelection
    | GiveTests
    | GiveHint
    | CollectModule
    | RecallTests
    | SkipTest
    | TooManyRestarts
)
Blame = FailedStart | FatalImport | BlameTest  # what a death is put down to, where it was not in a test
