"""What the readers find in a file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Literal

from proctor._model.bursts import Death
from proctor._model.summary import Incident

# A test's outcome in a run is a byte of these flags. They are stored, so their values are fixed.
PASSED, FAILED, SKIPPED, RETRIED = 1, 2, 4, 8

Kind = Literal["summary", "junit", "log"]

# A test's key, its outcome, a message, and the part of the file that it is in. Within a part, a later result for the
# same test is a retry and decides. Results in different parts (suites, steps, sessions) stand side by side.
Result = tuple[str, int, str, int]

# Takes some results, and the ids by key of those whose real id is known.
Sink = Callable[[list[Result], dict[str, str]], None]


class Refused(Exception):
    """A file that adds nothing. The text says why."""


class Foreign(Refused):
    """A file that is sound, perhaps, but holds no test results."""


@dataclass
class Facts:
    """What a file says about its run as a whole."""

    kind: Kind
    time: float | None = None
    origin: str | None = None  # equal for the summary and the JUnit file of one run
    commit: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    conditions: dict[str, str] = field(default_factory=dict)  # like labels, but read from the run itself
    unnamed_passes: bool = False  # a log without -v
    cut_short: bool = False
    bursts: list[tuple[Incident, list[Death]]] = field(default_factory=list)  # times are since the epoch


def is_plausible(time: float) -> bool:
    """Tools that do not know the time write 1970, or the year 1."""
    return 1e8 < time < 1e11


def origin_of(started: float) -> str:
    """To the microsecond, and rounded as a JUnit file's timestamp is."""
    return datetime.fromtimestamp(started, timezone.utc).isoformat()


def mode(parallel: bool) -> str:
    return "parallel" if parallel else "serial"
