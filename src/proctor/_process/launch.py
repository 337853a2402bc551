"""Starting a keeper, and describing what it is to start. Light enough to run before all other imports."""

from __future__ import annotations

import _socket
import os
import signal
import sys

from proctor._agent import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class Launch(TypedDict):
        program: str
        argv: list[str]
        env: dict[str, str]
        stdin: bool  # whether it reads proctor's own
        log: str  # where both output streams go; empty for proctor's own
        group: int  # the process group to join; 0 for a new one
        cpus: list[int]  # empty for all


_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_KEEPER = "import sys; sys.path.append({!r}); from proctor._process.keeper import main; main({}, {})"
_SIGNAL_MASK = sorted(map(int, signal.pthread_sigmask(signal.SIG_BLOCK, [])))  # as it was before the engine's own


class KeeperLine:
    """A keeper, the line to it, and the address at which the agents below it reach the supervisor."""

    def __init__(self) -> None:
        # An abstract address needs no room on a disk and no removal.
        self.address = f"proctor-{os.urandom(12).hex()}"
        self.listener = _socket.socket(_socket.AF_UNIX)
        self.listener.bind("\0" + self.address)
        self.listener.listen(16)
        self.line, theirs = _socket.socketpair()
        try:
            os.set_inheritable(theirs.fileno(), True)
            code = _KEEPER.format(os.path.dirname(_PACKAGE), theirs.fileno(), _SIGNAL_MASK)
            argv = [sys.executable, "-I", "-S", "-c", code]
            self.pid = os.posix_spawn(argv[0], argv, os.environ, setpgroup=0, setsigmask=signal.valid_signals())
        finally:
            theirs.close()

    def request(self, launch: Launch, agent: bool) -> None:
        env = {**launch["env"], wire.ADDRESS_VARIABLE: self.address} if agent else launch["env"]
        self.line.sendall(wire.pack({**launch, "env": env}))


def has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def foreground_group() -> int:
    """The group for a process that stands in for proctor: only in proctor's own may it read the terminal."""
    return os.getpgrp() if has_terminal() else 0


def started_as_module() -> bool:
    return getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", "") == "proctor.__main__"


def agent_argv(python: str | None, runner: str) -> list[str]:
    flags: list[str] = []
    if python is None and started_as_module():
        import subprocess

        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    style = "module" if started_as_module() or runner == "unittest" else "script"
    return [python or sys.executable, *flags, os.path.join(_PACKAGE, "_agent", "boot.py"), runner, style]


def new_hash_seed() -> str:
    return str(int.from_bytes(os.urandom(4), "little") or 1)
