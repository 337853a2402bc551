"""Starts a test's child in a job of its own."""

import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

from ..process_info import ProcessInfo
from ..real import Real
from . import api, jobs, processes, sockets

_CREATE_SUSPENDED = 0x4


class Family:
    """A child and all that it starts. `core` leaves a crash to Windows Error Reporting."""

    def __init__(self, argv: list[str], options: Mapping[str, Any], feed: bytes | None, core: bool, direct: bool):
        options = {**options, "bufsize": 0, "creationflags": options.get("creationflags", 0) | _CREATE_SUSPENDED}
        self.process: subprocess.Popen[bytes] = subprocess.Popen(argv, **options)
        handle = int(self.process._handle)  # type: ignore[attr-defined]
        try:
            self._job = jobs.enclose(handle, 0 if core else jobs.NO_CRASH_DIALOGUE)
        except BaseException:
            self.process.kill()
            raise
        api.ResumeProcess(handle)
        self.pipes = Pipes(self.process, feed, handle)

    def members(self) -> list[ProcessInfo]:
        tree = processes.as_tree(jobs.pids(self._job), self.process.pid)
        still_listed = jobs.pids(self._job)  # a pid may have gone to a stranger meanwhile
        return [each for each in tree if each.pid in still_listed]

    def never_ran(self, output: Sequence[bytes | None]) -> bool:
        return False

    def close(self) -> None:
        self.pipes.close()
        api.CloseHandle(self._job)


class Pipes:
    """A thread for each pipe, since these cannot be waited on. One that a daemon holds open is read on, and dropped."""

    def __init__(self, process: "subprocess.Popen[bytes]", feed: bytes | None, handle: int) -> None:
        self._process, self._handle, self._closed = process, handle, False
        self._received: dict[IO[bytes], list[bytes]] = {pipe: [] for pipe in (process.stdout, process.stderr) if pipe}
        self._readers = [_start(self._read, pipe) for pipe in self._received]
        if process.stdin:
            _start(_write, process.stdin, memoryview(feed or b""))

    def _read(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while chunk := pipe.read(1 << 16):
                if not self._closed:
                    self._received[pipe].append(chunk)

    def wait_for_exit(self, deadline: float) -> bool:
        while self._process.poll() is None:
            if (left := deadline - Real.monotonic()) <= 0:
                return False
            sockets.wait([self._handle], [], left)  # unlike Popen.wait, this can be interrupted
        return True

    def pump(self, seconds: float) -> None:
        Real.sleep(seconds)

    def collect(self, deadline: float) -> list[bytes | None]:
        for reader in self._readers:
            reader.join(max(0.0, deadline - Real.monotonic()))
        pipes = self._process.stdout, self._process.stderr
        return [b"".join(self._received[pipe]) if pipe else None for pipe in pipes]

    def close(self) -> None:
        self._closed = True


def _start(target: Any, *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name="proctor-pipe", daemon=True)
    thread.start()
    return thread


def _write(pipe: IO[bytes], data: memoryview) -> None:
    with suppress(OSError), pipe:
        while data:
            data = data[pipe.write(data[: 1 << 16]) :]
