"""What `compare` and `why` find: the `proctor.compare/1` and `proctor.why/1` formats.

Fields may be added, with a default; none may be renamed or removed. Intervals are exact, at 95%.
"""

from typing import Literal

from msgspec import Struct

Conclusion = Literal["differs", "inconclusive"]
Cause = Literal["always", "order", "needs", "cpus", "load", "parallel", "hash-seed", "random", "not-reproduced"]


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
    purpose: Literal["probe", "narrow", "confirm", "control"]
    runs: int  # in which the test had a verdict
    failures: int
    interval: tuple[float, float]
    other_failures: int = 0  # runs in which it failed in another way than the one under study
    no_verdict: int = 0  # runs in which it was skipped or never reached
    duration: float = 0.0


class Explanation(Struct, kw_only=True):
    schema: str = "proctor.why/1"
    test: str
    cause: Cause
    culprits: list[str] = []
    runs: int  # every start of pytest, listings included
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
