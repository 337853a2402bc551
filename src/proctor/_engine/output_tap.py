"""Passes a command's output on to proctor's own streams, and keeps the end of it to explain a failure."""

import contextlib
import os
import threading
from pathlib import Path

from proctor._os import terminal
from proctor._os.keepers import Launch
from proctor._worker.output import LONGEST_TAIL

_JOIN_PATIENCE = 0.05  # seconds between looks for a signal, while a slow reader takes the last of the output


class _Copier(threading.Thread):
    """A thread, because a write waits for its reader, and the clocks must not."""

    def __init__(self, directory: Path, descriptor: int) -> None:
        super().__init__(daemon=True)
        self.pipe = terminal.OutputPipe(str(directory))
        self.tail = b""
        self._descriptor = descriptor
        self.start()

    def run(self) -> None:
        with contextlib.closing(self.pipe), contextlib.suppress(OSError):  # the command then finds its reader gone too
            while data := self.pipe.read():
                self.tail = (self.tail + data[-LONGEST_TAIL:])[-LONGEST_TAIL:]
                self._write(memoryview(data))

    def _write(self, data: memoryview) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:  # some other program has made the stream non-blocking
                threading.Event().wait(0.005)


class OutputTap:
    """A terminal is left to the command, which may need it to be one."""

    def __init__(self, launch: Launch, directory: Path | None) -> None:
        self._copiers: dict[str, _Copier] = {}
        self.launch = launch
        if launch.stdout or directory is None:
            return
        with contextlib.suppress(OSError):  # where no pipe can be made, the output is only not quoted
            if not terminal.is_terminal(1):
                self._copiers["stdout"] = _Copier(directory, 1)
            is_one_stream = terminal.is_one_stream(1, 2)  # then one pipe keeps the two in order
            if not terminal.is_terminal(2) and not is_one_stream:
                self._copiers["stderr"] = _Copier(directory, 2)
            paths = {name: copier.pipe.path for name, copier in self._copiers.items()}
            stdout = paths.get("stdout", "")
            self.launch = launch.replace(stdout=stdout, stderr=stdout if is_one_stream else paths.get("stderr", ""))

    def finish(self) -> bool:
        """When the command has ended. Returns whether all its output has been passed on."""
        self.close()
        for copier in self._copiers.values():
            copier.join(_JOIN_PATIENCE)
        return not any(copier.is_alive() for copier in self._copiers.values())

    def tails(self) -> dict[str, str]:
        return {name: copier.tail.decode(errors="replace") for name, copier in self._copiers.items() if copier.tail}

    def close(self) -> None:
        for copier in self._copiers.values():
            copier.pipe.finish()
