"""One start of a server, below a keeper, and the log and the port that its restarts share."""

import errno
import os
import re
import threading
from collections.abc import Mapping
from typing import NamedTuple

from proctor._os import keepers, machine, processes
from proctor.testing._errors import last_lines
from proctor.testing._keepers import dismiss, next_events, start_keeper

_START_PATIENCE = 60.0  # seconds for a keeper on a starved machine
_DEATH_PATIENCE = 5.0  # seconds from a fatal signal to the exit; dumping a core takes time

_TAIL_BYTES = 1 << 18
_OVERLAP = 1 << 16  # how far back a search starts from where the last one ended, for a match that spans the two

_PORTS = range(15000, 22500)
_CLAIM_OFFSET = len(_PORTS)
_PORT_TRIES = 1000


class Death(NamedTuple):
    text: str
    signal: str | None = None
    clean: bool = False  # status 0


class Server:
    """Making one raises OSError, as Popen does, for a program that cannot be run."""

    def __init__(self, argv: list[str], env: Mapping[str, str], cwd: str | None, log: str, grace: float) -> None:
        if cwd and not os.path.isdir(cwd):
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), cwd)
        self.pid = 0
        self._program, self._grace = argv[0], grace
        self._lock = threading.RLock()
        self._death: Death | None = None
        self._stopped = False
        self._keeper = start_keeper()
        self.keeper_pid = self._keeper.pid or 0
        try:
            self._keeper.start(keepers.Launch(argv, dict(env), False, log, log, cwd=cwd or "", server_grace=grace))
            self._listen(_START_PATIENCE)
        except BaseException:
            self.stop()
            raise
        if not self.pid:
            self._death = Death("could not be started, because its keeper failed")

    def death(self, *, certain: bool = False) -> Death | None:
        """How it ended by itself, if it has. `certain` also waits for one that has just been killed."""
        with self._lock:
            if not (self._stopped or self._death):
                self._listen(_DEATH_PATIENCE if certain and processes.is_dying(self.pid) else 0)
            return self._death

    def stop(self) -> None:
        """End its whole tree."""
        with self._lock:
            if not self._stopped:
                self._stopped = True
                dismiss(self._keeper, self._grace + _DEATH_PATIENCE)

    def _listen(self, seconds: float) -> None:
        for event in next_events(self._keeper, seconds):
            match event:
                case keepers.Started():
                    self.pid = event.pid
                case keepers.StartFailed():
                    raise OSError(event.errno, event.reason, self._program)
                case keepers.Exited(status=status):
                    self._death = Death(processes.ending(status), processes.crash_name(status), status == 0)
                case keepers.KeeperLost():
                    self._death = self._death or Death("was ended, because its keeper was killed")
                    self.stop()


class Log:
    """The server itself appends to it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._start = 0
        self._searched: dict[re.Pattern[str], int] = {}
        self._found: set[re.Pattern[str]] = set()

    def begin(self, remark: str | None) -> None:
        """A server is about to start: what earlier ones wrote is no longer searched."""
        with open(self.path, "a", encoding="utf-8") as file:
            if remark:
                file.write(f"[proctor] {remark}\n")
        self._start, self._searched, self._found = os.path.getsize(self.path), {}, set()

    def search(self, pattern: re.Pattern[str]) -> bool:
        """Whether the current server has written a match."""
        searched, found = self._searched, self._found
        if pattern not in found:
            with open(self.path, "rb") as file:
                if os.fstat(file.fileno()).st_size < (reached := searched.get(pattern, self._start)):
                    self._start = reached = 0  # a shell's `> /dev/stderr` truncates the log
                if file.seek(max(self._start, reached - _OVERLAP)) > self._start:
                    file.readline(_OVERLAP // 2)  # so that ^ does not match in the middle of a line
                text = file.read().decode("utf-8", "replace").replace("\r\n", "\n")
                searched[pattern] = file.tell()
            if pattern.search(text):
                found.add(pattern)
        return pattern in found

    def tail(self, lines: int) -> str:
        try:
            with open(self.path, "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
                return last_lines(file.read(_TAIL_BYTES).decode("utf-8", "replace"), lines)
        except OSError:
            return ""


class Port:
    """A free loopback port, which no other worker is given until `release`.

    The claim is a UDP socket on a port beyond the range: every process sees it, and it vanishes with its owner.
    """

    def __init__(self) -> None:
        ephemeral = machine.ephemeral_ports()  # where any connect() could take the port before the server does
        for tried in range(_PORT_TRIES):
            self.number = _PORTS[int.from_bytes(os.urandom(4), "big") % len(_PORTS)]  # tests seed `random`
            if (self.number not in ephemeral or tried > _PORT_TRIES // 2) and self._claim():
                return
        raise OSError(f"found no free port between {_PORTS[0]} and {_PORTS[-1]}")

    def release(self) -> None:
        self._claimed.close()

    def _claim(self) -> bool:
        import socket  # slow to import, and `wait_until` alone has no use for it

        self._claimed = socket.socket(type=socket.SOCK_DGRAM)
        try:
            self._claimed.bind(("127.0.0.1", self.number + _CLAIM_OFFSET))
            for address in ("127.0.0.1", ""):  # on Windows, a port that is taken on one is free on the other
                with socket.socket() as trial:
                    trial.bind((address, self.number))
        except OSError:
            self._claimed.close()
            return False
        return True
