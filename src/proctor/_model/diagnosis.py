"""What `compare`, `why` and `hunt` find: the formats `proctor.compare/1`, `proctor.why/1` and `proctor.hunt/1`.

Fields may be added, with a default; none may be renamed or removed. Intervals are exact, at 95%.
"""

from typing import Literal

from msgspec import Struct

Conclusion = Literal["differs", "inconclusive"]
CauseName = Literal[
    "always", "order", "needs", "repeat", "cpus", "load", "parallel", "hash-seed", "file", "port", "env", "limit",
    "date", "seed", "threads", "listing-order", "random", "not-reproduced",
]  # fmt: skip
# look: a run that only gathers clues. undo: a run in which part of what the culprits changed is put back.
Purpose = Literal["probe", "look", "narrow", "confirm", "control", "undo"]


class FailureGroup(Struct, kw_only=True):
    """Failed trials that ended alike."""

    outcome: str  # "SIGABRT", "exit 1", "timeout"
    shape: str  # the telling line of their output, with numbers, addresses and paths folded
    count: int
    example: str = ""  # the end of the first one's output


class Arm(Struct, kw_only=True):
    name: str
    trials: int
    failures: int
    interval: tuple[float, float]
    outcomes: dict[str, int] = {}  # of the failures
    groups: list[FailureGroup] = []  # the largest first
    options: str = ""  # secret values of --env are masked
    median_duration: float | None = None
    p_value: float | None = None  # against the first arm, after Holm's correction; None for the first
    conclusion: Conclusion | None = None


class Comparison(Struct, kw_only=True):
    schema: str = "proctor.compare/1"
    arms: list[Arm]
    p_value: float  # the least of the arms'
    conclusion: Conclusion
    finding: str = ""  # the conclusion as a sentence
    not_established: list[str] = []
    command: list[str] = []  # empty where the counts were made elsewhere
    options: list[str] = []  # as typed, for all the arms: --trials, --jobs and those of `exec`; secrets are masked
    interrupted: bool = False
    duration: float = 0.0


class Experiment(Struct, kw_only=True):
    """All the runs under one set of conditions."""

    name: str  # "alone", "after 100 tests", "alone, on 1 CPU"
    purpose: Purpose
    runs: int  # in which the test had a verdict
    failures: int
    interval: tuple[float, float]
    other_failures: int = 0  # runs in which it failed in another way than the one under study
    no_verdict: int = 0  # runs in which it was skipped or never reached
    duration: float = 0.0


class StateChange(Struct, kw_only=True):
    """Something that the culprits changed, and whose undoing takes their effect away."""

    name: str  # "shop.settings['tax']", "os.environ['TZ']", a file's path
    kind: str  # "global", "class attribute", "patch", "fixture", "variable", "directory", "module", "file", ...
    before: str
    after: str
    line: str = ""  # that changed it last, where that was found: "tests/test_admin.py:12"


class Explanation(Struct, kw_only=True):
    schema: str = "proctor.why/1"
    test: str
    cause: CauseName
    culprits: list[str] = []
    state: list[StateChange] = []  # for `order`, `needs` and `repeat`
    runs: int  # every start of the runner, listings included
    reproduce: str  # a shell command
    finding: str = ""  # the cause as a sentence
    failure: str = ""  # the message of the failure under study
    at_import: bool = False  # importing the culprits' modules is enough
    imports: list[str] = []  # the modules whose import is part of the cause
    p_value: float | None = None  # of the confirmation against its control, one-sided
    experiments: list[Experiment] = []  # in the order in which they were first tried
    not_established: list[str] = []
    complete: bool = True  # false where the budget or a signal ended the search, and `cause` is only how it stood
    interrupted: bool = False
    duration: float = 0.0


class Round(Struct, kw_only=True):
    """`hunt`'s runs of the suite in one way."""

    name: str  # "reversed", "on 1 CPU"
    runs: int = 0
    tests: int = 0  # verdicts, in all those runs
    failures: int = 0
    duration: float = 0.0


class Hunt(Struct, kw_only=True):
    schema: str = "proctor.hunt/1"
    findings: list[Explanation]
    runs: int
    not_established: list[str] = []
    tests: int = 0  # in the selection
    always_failing: list[str] = []  # no findings: they are broken, and not flaky
    rounds: list[Round] = []
    command: list[str] = []  # the words after `proctor hunt`, with secrets masked
    complete: bool = True  # false where the budget or a signal left some rounds out
    interrupted: bool = False
    duration: float = 0.0

    @property
    def has_looked(self) -> bool:
        """Whether the suite's tests had verdicts in the three ways that find most flaky tests."""
        return len(self.rounds) >= 3 and all(each.tests for each in self.rounds[:3])

    def groups(self) -> list[list[Explanation]]:
        """The findings, with those together that have the same cause and culprits. The largest group is first."""
        found: dict[tuple[str, ...], list[Explanation]] = {}
        for each in self.findings:
            found.setdefault((each.cause, *(each.culprits or [each.test])), []).append(each)
        return sorted(found.values(), key=len, reverse=True)
