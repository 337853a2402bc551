"""The keeper: a small process that starts programs for its owner, and contains all that they start in turn.

When its line to the owner closes, for whatever reason, it ends its whole tree and runs the cleanups that are left.
`keepers.py` is the owner's side.
"""

from __future__ import annotations

import os
import sys

from . import NATIVE_LINUX, processes, sockets
from . import keeper_messages as messages
from .keeper_messages import AddCleanup, Exited, Launch
from .real import Real

if sys.platform == "win32":
    from .windows.containment import Container
elif sys.platform == "linux" and NATIVE_LINUX:
    from .linux.containment import Container
else:
    from .portable.containment import Container

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from .record import Record

_LAST_GRACE = 2.0  # seconds; once the owner is gone, nobody waits for a long goodbye


class Line:
    """The keeper's end of its connection."""

    def __init__(self, descriptor: int) -> None:
        self.connection = sockets.Connection(descriptor, blocking=True)
        self.closed = False
        self._decoder = messages.Decoder()
        self._inbox: list[Record] = []

    def send(self, message: Record) -> None:
        data = messages.encode(message)
        try:
            while data:
                data = data[self.connection.send(data) :]
        except OSError:
            pass  # the owner is gone, but what it has written must still be read

    def next(self, wait: bool = False) -> Record | None:
        while not self._inbox and not self.closed and (data := self.connection.receive(wait)) is not None:
            self.closed = not data
            self._inbox += self._decoder.feed(data)
        return self._inbox.pop(0) if self._inbox else None


class KeeperProcess:
    def __init__(self, line: Line, container: Container) -> None:
        self._line, self._container = line, container
        self._started: set[int] = set()
        self._cleanups: dict[str, AddCleanup] = {}
        self._directories: list[str] = []
        self._grace = _LAST_GRACE
        self._server_log = ""
        self._cleanup_pid = 0

    def announce(self, pid: int) -> None:
        self._started.add(pid)
        self._line.send(messages.Started(pid))

    def run(self) -> NoReturn:
        try:
            self._serve()
        finally:
            self._end_tree(self._grace)
            if self._cleanups:
                self._run_cleanups()
                self._end_tree(0)
            for directory in self._directories:
                from .directories import remove_tree

                remove_tree(directory)
        Real.exit(0)

    def _serve(self) -> None:
        while True:
            match message := self._line.next():
                case Launch():
                    self._start(message)
                case AddCleanup():
                    self._cleanups[message.key] = message
                case messages.RemoveCleanup():
                    self._cleanups.pop(message.key, None)
                case messages.RunCleanups():
                    self._line.send(messages.CleanupsEnded(self._run_cleanups()))
                case messages.RemoveAtExit():
                    self._directories.append(message.directory)
                case messages.Dismiss():
                    self._directories.clear()
                    return
                case _ if self._line.closed:
                    return
                case _:
                    self._check_on_server(self._reap())
                    self._container.wait([self._line.connection.fileno()], float("inf"))

    def _start(self, launch: Launch) -> None:
        try:
            pid = self._container.spawn(launch)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            self._line.send(messages.StartFailed(getattr(error, "errno", None) or 0, reason))
        else:
            self.announce(pid)
            if launch.server_grace is not None:
                self._grace, self._server_log = launch.server_grace, launch.stderr

    def _check_on_server(self, ended: list[Exited]) -> None:
        """The note is in the log even if the test never looks at its server, and then hangs."""
        if self._server_log and ended:
            try:
                with open(self._server_log, "a", encoding="utf-8") as log:
                    log.write(f"[proctor] pid {ended[0].pid} {processes.ending(ended[0].status)}\n")
            except OSError:
                pass
            self._end_tree(self._grace)

    def _reap(self) -> list[Exited]:
        """Those of its own children that have ended. The owner hears of the ones that it asked for."""
        ended = [each for each in self._container.reap() if each.pid in self._started or each.pid == self._cleanup_pid]
        for each in ended:
            if each.pid in self._started:
                self._started.remove(each.pid)
                self._line.send(each)
        return ended

    def _end_tree(self, grace: float) -> None:
        """A process that hops from pid to pid can slip through a look, so only the container's word is believed."""
        limit = Real.monotonic() + grace + processes.KILL_PATIENCE
        self._reap()
        while not self._container.is_empty() and Real.monotonic() < limit:
            for pause in processes.terminate(self._container.tree, lambda: grace):  # noqa: B023
                self._reap()  # a server that is shutting down may be waiting for an orphan to vanish
                Real.sleep(pause)
            grace = 0
            self._reap()

    def _run_cleanups(self) -> list[str]:
        """Run them one after another, the newest first. Returns what went wrong."""
        failures = []
        while self._cleanups:
            cleanup = self._cleanups.popitem()[1]
            if trouble := self._run_cleanup(cleanup):
                from . import shell

                failures.append(f"the cleanup `{shell.join(cleanup.argv)}` {trouble}")
        return failures

    def _run_cleanup(self, cleanup: AddCleanup) -> str:
        from .files import OutputFile

        with OutputFile() as output:
            cwd = cleanup.cwd if os.path.isdir(cleanup.cwd) else ""  # a test's temporary directory may be gone
            try:
                pid = self._container.spawn(Launch(cleanup.argv, cleanup.env, False, output.path, output.path, cwd=cwd))
            except (OSError, ValueError) as error:
                return f"could not be started: {getattr(error, 'strerror', None) or error}"
            status = self._wait_for(pid, cleanup.timeout)
            if status is None:
                self._kill_family(pid)
                return f"did not end within {cleanup.timeout:g}s{output.last_words()}"
            return f"{processes.ending(status)}{output.last_words()}" if status else ""

    def _wait_for(self, pid: int, timeout: float) -> int | None:
        limit, self._cleanup_pid = Real.monotonic() + timeout, pid
        while True:
            for each in self._reap():
                if each.pid == pid:
                    return each.status
            if (left := limit - Real.monotonic()) <= 0:
                return None
            self._container.wait([], left)

    def _kill_family(self, pid: int) -> None:
        def family() -> list[processes.ProcessInfo]:
            return processes.families(self._container.tree(), lambda each: pid in (each.pid, each.group))

        for pause in processes.terminate(family, lambda: 0):
            Real.sleep(pause)


def main(descriptor: int) -> None:
    line = Line(descriptor)
    if isinstance(setup := line.next(wait=True), messages.Setup):
        KeeperProcess(line, Container(descriptor, setup)).run()
