"""The test's side of a keeper: starts, watches and ends one server after another."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from proctor._os.real import Real
from proctor.testing._clock import pause
from proctor.testing._line import CLOSED, Line
from proctor.testing._text import ending, signal_name
from proctor.testing._tree import Family, is_dying, new_mark

_PYTHON = sys.executable
_KEEPER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_keeper_main.py")
_KEEPER_PATIENCE = 60.0  # for an answer from a keeper on a starved machine
_DEATH_PATIENCE = 5.0  # from a fatal signal to the exit; dumping a core takes time


class Death(NamedTuple):
    text: str
    signal: str | None = None
    clean: bool = False  # status 0


class Server:
    def __init__(self, log: str, grace: float) -> None:
        self.pid = self.keeper_pid = 0
        self._log, self._grace = log, grace
        self._lock = threading.RLock()
        self._keeper: subprocess.Popen[bytes] | None = None
        self._death: Death | None = None

    def start(self, argv: list[str], env: Mapping[str, str], cwd: str | None) -> None:
        """Raises OSError, as Popen does, for a program that cannot be run."""
        with self._lock:
            if self._keeper is None:
                self._start_keeper()
            self._death = None
            self._line.send("start", argv, dict(env), cwd)
            match self._await(("started", "failed"), _KEEPER_PATIENCE):
                case ["started", pid]:
                    self.pid = pid
                case ["failed", number, filename]:
                    raise OSError(number, os.strerror(number), filename)
                case _:
                    self._death = Death("could not be started, because its keeper failed")
                    self.close()

    def death(self, *, certain: bool = False) -> Death | None:
        """How the latest server ended by itself, if it has. `certain` also waits for one that has just been killed."""
        with self._lock:
            if self._keeper and self._death is None:
                self._await(("exited",), _DEATH_PATIENCE if certain and is_dying(self.pid) else 0)
            return self._death

    def stop(self) -> None:
        """End the server's tree. The keeper stays for the next server."""
        with self._lock:
            if self._keeper:
                self._line.send("stop")
                if self._await(("stopped",), self._grace + _KEEPER_PATIENCE) is None:
                    self.close()

    def close(self) -> None:
        """End the server's tree and the keeper."""
        with self._lock:
            keeper, self._keeper = self._keeper, None
            if keeper is None:
                return
            finished = False
            try:
                self._line.send("quit")
                while (message := self._line.receive(self._grace + _DEATH_PATIENCE)) not in (None, [CLOSED], ["bye"]):
                    pass
                finished = message == ["bye"]
            finally:
                self._line.close()
                if not finished:  # the keeper was killed or stopped, or the wait was interrupted
                    self._family.end(0, pause)
                with suppress(subprocess.TimeoutExpired):
                    keeper.wait(_DEATH_PATIENCE)

    def _start_keeper(self) -> None:
        mark = new_mark()
        (their_in, our_out), (our_in, their_out) = os.pipe(), os.pipe()
        self._line = Line(our_in, our_out)
        self._line.send("settings", Real.getpid(), self._grace, mark)
        try:
            with open(self._log, "ab") as log:
                self._keeper = subprocess.Popen(
                    [_PYTHON, "-I", "-S", _KEEPER, str(their_in), str(their_out)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=(their_in, their_out),
                    start_new_session=True,
                )
            self.keeper_pid = self._keeper.pid
            self._family = Family(self._keeper.pid, mark)
        except BaseException:
            self._line.close()
            raise
        finally:
            os.close(their_in)
            os.close(their_out)

    def _await(self, kinds: tuple[str, ...], seconds: float) -> list[Any] | None:
        while message := self._line.receive(seconds):
            match message:
                case ["exited", code]:
                    self._death = Death(ending(code), signal_name(-code) if code < 0 else None, code == 0)
                case [kind] if kind in (CLOSED, "bye"):
                    self._death = self._death or Death("was ended, because its keeper was killed")
                    self.close()
                    return None
            if message[0] in kinds:
                return message
        return None
