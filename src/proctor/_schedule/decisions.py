"""What the scheduler answers with. A `worker` is the number of one process, and a `slot` is the place that it fills."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from proctor._schedule.catalog import Test
from proctor._schedule.selection import Selection


class Assignment(Struct, frozen=True):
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


class StartWorker(Struct, frozen=True):
    worker: int
    slot: int
    assignment: Assignment
    delay: float = 0.0


class AddTests(Struct, frozen=True):
    """They join the run. This comes before any other decision that names them."""

    tests: Sequence[Test]
    deselected: Sequence[str] = ()
    complete: bool = True  # no more are expected
    selection: Selection | None = None


class TellSelection(Struct, frozen=True):
    """To a serial lead, ahead of its tests."""

    worker: int
    positions: list[int] | None
    total: int


class GiveTests(Struct, frozen=True):
    worker: int
    tests: Sequence[Test]
    positions: list[int]
    retryable: list[int]
    last: bool


class GiveHint(Struct, frozen=True):
    worker: int
    position: int | None


class CollectModule(Struct, frozen=True):
    worker: int
    module: str


class RecallTests(Struct, frozen=True):
    worker: int
    last: bool  # the worker is to finish


class SkipTest(Struct, frozen=True):
    """It stays `not_run`."""

    test: Test
    devices: int | None  # how many GPUs there are, if it needs more; None if a process did not collect it


class FailedStart(Struct, frozen=True):
    count: int  # in a row, in this slot
    given_up: bool


class FatalImport(Struct, frozen=True):
    module: str
    given_up: bool


class BlameTest(Struct, frozen=True):
    """New processes keep dying just before it, so the death is taken for its own."""

    test: Test


class TooManyRestarts(Struct, frozen=True):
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
