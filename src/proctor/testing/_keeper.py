"""The program that stands between a test's process and its server.

It is the server's parent and a subreaper, so the server's orphans stay its descendants, and it has a session of its
own, so it outlives a SIGKILL to the test's process or group. Then it ends the server's tree.

It is told its settings, and then ["start", argv, env, cwd], ["stop"] or ["quit"]. It says ["started", pid] or
["failed", errno, filename], ["exited", returncode] when the server ends by itself, ["stopped"], and last ["bye"].
"""

import ctypes
import os
import resource
import select
import signal
import subprocess
import time
from contextlib import suppress

from proctor._os import processes
from proctor.testing._line import Line
from proctor.testing._text import ending
from proctor.testing._tree import RLIMIT_LOCKS

_PR_SET_CHILD_SUBREAPER = 36
_OWNER_POLL = 0.2  # a forked copy of the test's process may hold the line open after the test's process has died


def main(incoming: int, outgoing: int) -> None:
    line = Line(incoming, outgoing)
    _, owner_pid, grace, mark = line.receive(0) or []  # sent before this process was started
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    if mark:
        resource.setrlimit(RLIMIT_LOCKS, mark)
    keeper = _Keeper(line, grace)
    try:
        keeper.serve(owner_pid)
    finally:
        keeper.end_tree()
    line.send("bye")
    os._exit(0)  # the test is waiting, and there is nothing to tidy


class _Keeper:
    def __init__(self, line: Line, grace: float) -> None:
        self._line, self._grace = line, grace
        self._server: subprocess.Popen[bytes] | None = None
        self._signals, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def serve(self, owner_pid: int) -> None:
        owner = processes.find(owner_pid)
        poller = select.poll()
        poller.register(self._line.incoming, select.POLLIN)
        poller.register(self._signals, select.POLLIN)
        while owner and processes.is_alive(owner.identity) and not self._told_to_end():
            self._report_death()
            match self._line.receive(0):
                case None:
                    poller.poll(_OWNER_POLL * 1000)
                case ["start", argv, env, cwd]:
                    self._start(argv, env, cwd)
                case ["stop"]:
                    self.end_tree()
                    self._line.send("stopped")
                case _:
                    return

    def end_tree(self) -> None:
        for seconds in processes.terminate(lambda: processes.descendants(os.getpid()), lambda: self._grace):
            self._reap()  # a server that is shutting down may be polling for an orphan to vanish
            time.sleep(seconds)
        self._reap()
        self._server = None

    def _start(self, argv: list[str], env: dict[str, str], cwd: str | None) -> None:
        try:
            # In a session of its own, so that a server which signals its whole group spares the keeper.
            self._server = subprocess.Popen(argv, env=env, cwd=cwd, start_new_session=True)
        except OSError as error:
            self._line.send("failed", error.errno, error.filename)
        else:
            self._line.send("started", self._server.pid)

    def _told_to_end(self) -> bool:
        with suppress(BlockingIOError):
            return any(number != signal.SIGCHLD for number in os.read(self._signals, 4096))
        return False

    def _report_death(self) -> None:
        self._reap()
        if self._server and self._server.returncode is not None:
            self._line.send("exited", self._server.returncode)
            with suppress(OSError):  # so that it is in the tail even if the test never looks, and then hangs
                os.write(2, f"[proctor] pid {self._server.pid} {ending(self._server.returncode)}\n".encode())
            self.end_tree()

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if self._server and ended[0] == self._server.pid:
                    self._server.returncode = os.waitstatus_to_exitcode(ended[1])
