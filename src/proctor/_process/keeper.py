"""The keeper: a small process that starts a slot's programs and inherits all their orphans.

It reaps at once. When its line to the supervisor closes, for whatever reason, it ends its whole tree.
"""

from __future__ import annotations

import os
import select
import signal
import time

from proctor._agent import procfs, wire
from proctor._process.libc import become_subreaper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from proctor._process.launch import Launch

_LAST_GRACE = 2.0  # seconds; once the supervisor is gone nobody waits for a long goodbye


class Keeper:
    def __init__(self, line: int, signal_mask: list[int]) -> None:
        self._line = line
        self._signal_mask = signal_mask
        self._cpus = os.sched_getaffinity(0)
        self._childless = True
        self._started: set[int] = set()

    def serve(self) -> None:
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGCHLD})
        poller, unpacker = select.poll(), wire.Unpacker()
        poller.register(woken, select.POLLIN)
        poller.register(self._line, select.POLLIN)
        while True:
            for ready, _ in poller.poll():
                data = os.read(ready, 65536)
                if ready == woken:
                    for message in self._reap():
                        self._tell(*message)
                elif not data:
                    return
                else:
                    for launch in unpacker.feed(data):
                        self._start(launch)

    def end_tree(self) -> None:
        """A process that hops from pid to pid can slip through a look, so only `wait` is believed that none is left."""
        grace, limit = _LAST_GRACE, time.monotonic() + _LAST_GRACE + procfs.KILL_PATIENCE
        self._reap()
        while not self._childless and time.monotonic() < limit:
            for pause in procfs.ending(lambda: procfs.descendants(os.getpid()), lambda: grace):  # noqa: B023
                self._reap()
                time.sleep(pause)
            grace = 0
            self._reap()

    def _tell(self, *message: object) -> None:
        os.write(self._line, wire.pack(message))

    def _start(self, launch: Launch) -> None:
        streams: list[tuple[object, ...]] = []
        if not launch["stdin"]:
            streams.append((os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0))
        if launch["log"]:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            streams += [(os.POSIX_SPAWN_OPEN, 1, launch["log"], flags, 0o666), (os.POSIX_SPAWN_DUP2, 1, 2)]
        try:
            if launch["cpus"]:
                os.sched_setaffinity(0, launch["cpus"])
            pid = os.posix_spawn(
                launch["program"],
                launch["argv"],
                launch["env"],
                file_actions=streams,
                setpgroup=launch["group"],
                setsigmask=self._signal_mask,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these for itself alone
            )
        except (OSError, ValueError) as error:
            self._tell("failed", getattr(error, "errno", 0), getattr(error, "strerror", str(error)))
        else:
            self._started.add(pid)
            self._tell("started", pid)
        if launch["cpus"]:
            os.sched_setaffinity(0, self._cpus)

    def _reap(self) -> list[tuple[object, ...]]:
        """Collect the dead. Returns a message for each that the supervisor started."""
        ended, self._childless = [], False
        try:
            while (found := os.wait4(-1, os.WNOHANG))[0]:
                if found[0] in self._started:
                    self._started.remove(found[0])
                    ended.append(found)
        except ChildProcessError:
            self._childless = True
        return [
            ("exited", pid, os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, self._childless)
            for pid, status, usage in ended
        ]


def main(line: int, signal_mask: list[int]) -> None:
    os.set_inheritable(line, False)
    become_subreaper()
    keeper = Keeper(line, signal_mask)
    try:
        keeper.serve()
    except ConnectionError:
        pass
    finally:
        keeper.end_tree()
    os._exit(0)
