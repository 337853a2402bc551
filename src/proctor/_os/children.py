"""A child of a test's own process, started as `subprocess` would, whose whole tree can still be ended."""

import sys
from collections.abc import Mapping
from typing import Any

from . import NATIVE_LINUX, processes
from .real import Real

if sys.platform == "win32":
    from .windows.children import Family
elif sys.platform == "linux" and NATIVE_LINUX:
    from .linux.children import Family
else:
    from .portable.children import Family

_GRACE = 1.0  # seconds between TERM and KILL
_LINGER = 0.25  # seconds for output that a helper, such as `tee`, passes on just after the child has gone


class Child:
    """`options` are for `subprocess.Popen`, and `feed` for the child's stdin. It dumps no core unless `core` is set."""

    def __init__(self, argv: list[str], options: Mapping[str, Any], feed: bytes | None, core: bool) -> None:
        self._arguments = argv, options, feed, core
        self._began = Real.monotonic()
        self._family = Family(*self._arguments, direct=False)
        self.output: list[bytes | None] = []  # stdout and stderr, where they are pipes
        self.duration = 0.0

    @property
    def pid(self) -> int:
        return self._family.process.pid

    @property
    def returncode(self) -> int | None:
        return self._family.process.returncode

    def wait(self, timeout: float) -> bool:
        """False if its time ran out, and its tree was ended."""
        pipes = self._family.pipes
        if not (in_time := pipes.wait_for_exit(self._began + timeout)):
            self.end_tree()
        self.duration, self.output = Real.monotonic() - self._began, pipes.collect(Real.monotonic() + _LINGER)
        if self._family.never_ran(self.output):
            self._family.close()
            self._family = Family(*self._arguments, direct=True)  # which raises the OSError that says why
            return self.wait(timeout)
        return in_time

    def end_tree(self) -> None:
        pipes = self._family.pipes
        for pause in processes.terminate(self._family.members, lambda: _GRACE):
            pipes.pump(pause)
        pipes.wait_for_exit(Real.monotonic() + _GRACE)
        pipes.collect(Real.monotonic() + _LINGER)

    def close(self) -> None:
        """What the child has left running is spared."""
        self._family.close()
