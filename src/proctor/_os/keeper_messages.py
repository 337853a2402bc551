"""What a keeper and its owner say to each other. On the line, each message is marshalled, after its length."""

from __future__ import annotations

from .real import Real
from .record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# To the keeper.


class Setup(Record):
    """The first message."""

    signal_mask: list[int]  # for the processes that it starts
    terminal_group: int  # the process group that may use the terminal; 0 if there is no terminal


class Launch(Record):
    argv: list[str]  # the program is looked up on the PATH of `env`
    env: dict[str, str]
    stdin: bool = False  # whether it reads the owner's
    stdout: str = ""  # a path to append to; empty for the owner's stream
    stderr: str = ""
    foreground: bool = False  # it may use the terminal, if there is one; otherwise it leads a new group
    cpus: tuple[int, ...] = ()  # empty for all
    cwd: str = ""  # empty for the one that the keeper was started in
    # Set for a server: its exit is noted in its stderr and ends the tree, and this is the grace period of every ending.
    server_grace: float | None = None


class AddCleanup(Record):
    key: str
    argv: list[str]
    env: dict[str, str]
    cwd: str
    timeout: float


class RemoveCleanup(Record):
    key: str


class RunCleanups(Record):
    pass


class RemoveAtExit(Record):
    directory: str


class Dismiss(Record):
    pass


# From the keeper.


class Forked(Record):
    """A forked keeper's first message, sent before it has a child."""

    identity: tuple[int, int]
    ancestors: list[int]  # the template first


class Started(Record):
    pid: int


class StartFailed(Record):
    errno: int
    reason: str


class Exited(Record):
    pid: int
    status: int  # as from os.waitstatus_to_exitcode
    cpu: float  # seconds, with those of the children that it waited for
    left_nothing: bool  # the keeper contained no other process when it ended
    left: Sequence[tuple[int, int]] = ()  # the identities of others, where the owner might not find them by itself


class CleanupsEnded(Record):
    failures: list[str]  # a sentence for each that failed or hung


class KeeperLost(Record):
    """The keeper was killed. The owner's side makes this up when the line closes."""


def encode(message: Record) -> bytes:
    body = Real.dumps((type(message).__name__, message.values()), 4)  # every supported Python reads version 4
    return len(body).to_bytes(4, "little") + body


class Decoder:
    """Turns a stream of bytes, however it is cut, back into messages."""

    def __init__(self) -> None:
        self._buffer = b""

    def feed(self, data: bytes) -> list[Record]:
        self._buffer += data
        messages = []
        while len(self._buffer) >= (end := 4 + int.from_bytes(self._buffer[:4], "little")):
            name, values = Real.loads(self._buffer[4:end])
            messages.append(globals()[name](*values))
            self._buffer = self._buffer[end:]
        return messages
