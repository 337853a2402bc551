"""What all the runs of one engine share."""

import time
from collections.abc import Iterable, Sequence

from proctor._os import sockets
from proctor._os.signals import Signals
from proctor._os.terminal import TerminalModes
from proctor._store.preloadable import Libraries
from proctor._worker import early
from proctor._worker.launcher import Launcher
from proctor._worker.process import Process


class Resources:
    def __init__(self) -> None:
        self.signals = Signals()
        self.terminal = TerminalModes()
        self.launcher = Launcher()
        self.plugins: tuple[str, ...] = ()  # that the latest lead loaded, and so the next template may
        self.preloadable: Libraries | None = None  # None until they are first needed
        # A fork has its template's hash seed, so jobs that are to share templates need one seed.
        self.template_hash_seed = self.launcher.early_hash_seed or early.new_hash_seed()

    def wait(self, processes: Sequence[Process], seconds: float, in_debugger: bool = False) -> set[int]:
        """Wait until a signal arrives or one of the processes has news. Returns the descriptors that are ready."""
        readers, writers = [self.signals.fileno(), *self.launcher.readers()], []
        for process in processes:
            readers += process.readers()
            writers += process.writers()
        has_unread = self.launcher.has_unread or any(process.has_unread for process in processes)
        ready = sockets.wait(readers, writers, 0.0 if has_unread else seconds)
        if self.signals.fileno() in ready:
            self.signals.read(in_debugger, _pids(processes))
        self.launcher.poll(ready)
        return ready

    def sleep(self, seconds: float) -> None:
        time.sleep(max(0.0, seconds))
        self.signals.read()


def _pids(processes: Iterable[Process]) -> list[int]:
    return [process.pid for process in processes if process.pid]
