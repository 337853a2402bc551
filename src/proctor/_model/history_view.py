"""What `proctor history show` knows: the `proctor.history/1` format.

A run is "bad" for a test if the test ended badly in it or passed only on a retry. Rates are bad runs among those in
which the test was not skipped, without the runs from logs that do not name every result. Intervals are exact, at 95%.
Times are seconds since the epoch.
"""

from typing import Literal

from msgspec import Struct

SCHEMA = "proctor.history/1"

MarkOutcome = Literal["passed", "failed", "retried", "skipped"]  # retried: it passed on a retry


class Cell(Struct, gc=False):
    runs: int
    failures: int


class Rate(Struct, kw_only=True, gc=False):
    """How a test fared under one value of a label, or of a condition that proctor read from the run itself."""

    label: str
    value: str
    ran: int
    bad: int
    interval: tuple[float, float]


class Mark(Struct, kw_only=True, gc=False):
    """One run in a test's strip."""

    outcome: MarkOutcome
    time: float
    source: str  # a file's name, "local run ID", or the address of a job on GitHub
    commit: str | None = None
    attempt: int = 1
    labels: dict[str, str] = {}
    message: str = ""


class FailureGroup(Struct, kw_only=True, gc=False):
    """The bad runs whose messages have one shape."""

    signature: str
    count: int
    example: str  # the latest message
    first: float
    last: float


class TestHistory(Struct, kw_only=True, gc=False):
    __test__ = False

    id: str
    runs: int
    failures: int  # runs that it ended badly
    skips: int
    flaky: bool
    by: dict[str, dict[str, Cell]]
    retried: int = 0  # runs in which it passed on a retry
    unrated: int = 0  # runs from logs that do not name every result
    unrated_bad: int = 0  # the bad ones among them
    interval: tuple[float, float] = (0.0, 1.0)  # of rated_bad / rated
    remarks: list[str] = []
    # Only the first tests of a long list have the rest.
    rates: list[Rate] = []
    strip: list[Mark] = []  # the latest runs, oldest first
    failure_groups: list[FailureGroup] = []  # largest first
    override: list[str] = []  # of a flaky test: the lines of TOML that quarantine it

    @property
    def ran(self) -> int:
        return self.runs - self.skips

    @property
    def bad(self) -> int:
        return self.failures + self.retried

    @property
    def rated(self) -> int:
        return self.ran - self.unrated

    @property
    def rated_bad(self) -> int:
        return self.bad - self.unrated_bad


class RunBurst(Struct, kw_only=True, gc=False):
    """A burst in one of the runs."""

    source: str
    time: float
    detail: str  # one line
    report: str  # several lines of plain text


class History(Struct, kw_only=True):
    schema: str = SCHEMA
    tests: list[TestHistory]  # flaky ones first, then those that failed, then those only ever skipped
    text: str = ""  # what the ids were searched for
    runs: int = 0  # in the whole history
    bursts: list[RunBurst] = []  # those that hit a test in `tests`, latest first
    remarks: list[str] = []  # about the history as a whole
