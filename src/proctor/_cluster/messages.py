"""What the client and a host's supervisor tell each other. Both are one release of proctor, so it goes as pickles."""

import pickle
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from proctor._model.events import Event
from proctor._model.job import Job
from proctor._model.settings import Settings
from proctor._model.summary import Incident, Summary
from proctor._protocol.messages import CollectedTest

if TYPE_CHECKING:  # a Dask worker has no use for the engine
    from proctor._engine.trials import TrialResult

_LENGTH = struct.Struct("!Q")


class Beat(NamedTuple):
    """The Dask worker sends it now and then, and the supervisor passes it on to the client."""


# To a supervisor.


class Setup(NamedTuple):
    """The first command."""

    origin: str  # the project's folder on the client
    name: str  # that folder's own name
    cwd: tuple[str, ...]  # within it
    import_path: list[str]  # the folders within it that the client imports from


class RunShare(NamedTuple):
    """Collect, send `Collected`, and run the tests that `Take` then names. `Finished`, `Unfit` or `Refused` ends it."""

    job: Job
    last_failed: bytes | None  # pytest's cache entry for --lf
    measures_coverage: bool  # with pytest-cov


class SendListing(NamedTuple):
    """An answer to `Collected`, if no other host has had the same digest."""


class Take(NamedTuple):
    positions: list[int]  # in the host's collection, ascending


class Recall(NamedTuple):
    """Start no further test of the share."""


class Stop(NamedTuple):
    """Cut the share short, as Ctrl-C would."""


class RunJob(NamedTuple):
    """Run it whole, in a fresh copy, and send nothing but `Finished`."""

    job: Job


class RunTrials(NamedTuple):
    """Send `WantsTrials` for each batch, until one is empty. `Finished`, `Unfit` or `Refused` ends it."""

    argv: list[str]
    arms: dict[str, Settings]
    jobs: int


class Batch(NamedTuple):
    arms: list[str]  # one for each trial, in order


Command = Beat | Setup | RunShare | SendListing | Take | Recall | Stop | RunJob | RunTrials | Batch


# From a supervisor.


class Ready(NamedTuple):
    """The project is unpacked."""


class Collected(NamedTuple):
    digest: str  # of the tests' ids, in their order


class Listing(NamedTuple):
    digest: str
    tests: list[CollectedTest]
    dist: str
    maxfail: int


class Recorded(NamedTuple):
    events: list[Event]  # with the secrets of the host's environment masked


class WantsTrials(NamedTuple):
    pass


class Tried(NamedTuple):
    results: list["TrialResult"]


class Finished(NamedTuple):
    output: bytes = b""  # the end of what the runner printed
    coverage: tuple[bytes, ...] = ()  # data files, whose paths are the client's
    summary: Summary | None = None  # of a `RunJob`


class Unfit(NamedTuple):
    """The host does not meet the job's requirements."""

    incidents: list[Incident]


class Refused(NamedTuple):
    """A usage error has ended the work."""

    reason: str


class Lost(NamedTuple):
    """Stands for the rest of a host's messages, which will never come."""

    reason: str


Message = Beat | Ready | Collected | Listing | Recorded | WantsTrials | Tried | Finished | Unfit | Refused | Lost


def encode(message: Message) -> bytes:
    data = pickle.dumps(message)
    return _LENGTH.pack(len(data)) + data


class Decoder:
    """Takes one supervisor's stream in pieces of any size."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Message]:
        self._buffer += data
        while len(self._buffer) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._buffer)[0]
            if len(self._buffer) < end:
                return
            message = pickle.loads(self._buffer[_LENGTH.size : end])
            del self._buffer[:end]
            yield message
