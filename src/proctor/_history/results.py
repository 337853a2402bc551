"""What the readers find in a file: an outcome for each test, and facts about the run."""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Literal

from proctor._model.bursts import Death
from proctor._model.summary import Incident

# A test's outcome in a run is one byte of these flags. They are stored, so their values are fixed.
PASSED, FAILED, SKIPPED, RETRIED, XFAILED, XPASSED = 1, 2, 4, 8, 16, 32
MAYBE_XPASSED = 64  # JUnit writes an xpass as a plain pass

# A test's key, its outcome, a message, and the part of the file that it is in. Within a part, a later result for the
# same test is a retry. Results in different parts (suites, steps, sessions) are independent.
Result = tuple[str, int, str, int]

# Takes a batch of results, the real ids by key where they are known, and the name of the setup that they ran under.
Sink = Callable[[list[Result], dict[str, str], str], None]


class Refused(Exception):
    """A file that adds nothing. The text says why."""


class NoResults(Refused):
    """A file that may be valid, but is of another kind."""


@dataclass
class RunInfo:
    """What a file says about its run as a whole."""

    kind: Literal["summary", "junit", "log"]
    time: float | None = None
    origin: str | None = None  # equal for the summary and the JUnit file of one run
    commit: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    conditions: dict[str, str] = field(default_factory=dict)  # like labels, but read from the run itself
    incomplete: bool = False  # a log that names only some of its results, so that no rate may be taken from it
    warnings: list[str] = field(default_factory=list)
    bursts: list[tuple[Incident, list[Death]]] = field(default_factory=list)  # times are since the epoch


def is_flaky(flags: int) -> bool:
    """Whether this one run shows that the test is flaky."""
    both = (flags & PASSED and flags & FAILED) or (flags & XFAILED and flags & (XPASSED | MAYBE_XPASSED))
    return bool(both or flags & RETRIED)


def union(outcomes: Iterable[bytes | bytearray]) -> bytes:
    """Each item holds the flags of all tests, indexed by their numbers."""
    flags = functools.reduce(operator.or_, (int.from_bytes(each, "little") for each in outcomes), 0)
    return flags.to_bytes((flags.bit_length() + 7) // 8, "little")


def merge_setups(outcomes: Iterable[tuple[str, bytes | bytearray]]) -> bytes:
    """Join the outcomes of one run. A test that passed under one setup and failed under another has simply failed."""
    by_setup = defaultdict(list)
    for setup, each in outcomes:
        by_setup[setup].append(each)
    rows = [union(each) for each in by_setup.values()]
    merged = bytearray(union(rows))
    for number, flags in enumerate(merged if len(rows) > 1 else b""):
        if flags & (FAILED | XFAILED) and not any(is_flaky(row[number]) for row in rows if number < len(row)):
            merged[number] &= FAILED | XFAILED
    return bytes(merged)


def common_conditions(each: Iterable[dict[str, str]]) -> dict[str, str]:
    """The conditions of a run with several steps or sessions: those they agree on, and every setup among them."""
    seen = defaultdict(set)
    for conditions in each:
        for name, value in conditions.items():
            seen[name].add(value)
    kept = {name: values for name, values in seen.items() if len(values) == 1 or name in ("python", "options")}
    return {
        name: ", ".join(sorted(value or "none" for value in values)) for name, values in kept.items() if any(values)
    }


def setup_of(conditions: dict[str, str]) -> str:
    """The conditions that must be equal before a pass and a failure mean that a test is flaky."""
    return f"{conditions.get('python', '')} {conditions.get('options', '')}"


def is_plausible(time: float) -> bool:
    """Tools that do not know the time write 1970, or the year 1."""
    return 1e8 < time < 1e11


def origin_of(started: float) -> str:
    """To the microsecond, and rounded as a JUnit file's timestamp is."""
    return datetime.fromtimestamp(started, timezone.utc).isoformat()
