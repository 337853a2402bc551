"""How long tests took in earlier runs, for starting the longest first."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from proctor._model.summary import RAN, TestResult
from proctor._store import runs as store
from proctor._store.files import write_whole

SLOW_TEST = 0.2  # seconds; starting a quicker test early saves too little to change the order for
_FORMAT = "proctor.durations/1"
_MOST = 20_000


class _Durations(msgspec.Struct):
    format: str
    seconds: dict[str, float]  # of the slow tests, by id, and of the slow modules


def load() -> dict[str, float]:
    """It is only a cache: whatever is wrong with it, the run goes on without."""
    with contextlib.suppress(OSError, ValueError):
        found = msgspec.json.decode((store.state_directory() / "durations.json").read_bytes(), type=_Durations)
        return found.seconds if found.format == _FORMAT else {}
    return {}


def remember(tests: Iterable[TestResult], import_seconds: Mapping[str, float]) -> None:
    """A module's time includes its import, where that was timed, so that a slow import does not come last."""
    measured: dict[str, float] = defaultdict(float, import_seconds)
    for test in tests:
        if test.verdict in RAN:
            measured[test.id] = test.attempts[-1].duration
            measured[test.module] += test.attempts[-1].duration
    known = load()
    slow = {name: round(seconds, 2) for name, seconds in (known | measured).items() if seconds >= SLOW_TEST}
    if slow != known:
        content = msgspec.json.encode(_Durations(_FORMAT, dict(list(slow.items())[-_MOST:])))
        with contextlib.suppress(OSError):
            write_whole(store.state_directory(create=True) / "durations.json", content)
