"""Starts a test's child with a mark in its environment."""

import os
import resource
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from ..posix.limits import with_limits
from ..posix.pipes import Pipes
from ..process_info import ProcessInfo
from . import processes


class Family:
    """A child and all that it starts."""

    def __init__(self, argv: list[str], options: Mapping[str, Any], feed: bytes | None, core: bool, direct: bool):
        mark, (soft, hard) = os.urandom(8).hex(), resource.getrlimit(resource.RLIMIT_CORE)
        if soft != (wanted := hard if core else 0):
            options = with_limits(options, {resource.RLIMIT_CORE: (wanted, hard)})
        given = os.environ if options.get("env") is None else options["env"]
        options = {**options, "env": {**given, **processes.marks_variable(mark)}}
        own = processes.find(os.getpid())
        self.process: subprocess.Popen[bytes] = subprocess.Popen(argv, **options)
        # macOS says nothing of a child that has already ended, but its descendants are younger than this process.
        gone = ProcessInfo((self.process.pid, own.identity[1] if own else 0), 0, 0, 0, "", "")
        self._tree = processes.marked_tree(processes.read(self.process.pid) or gone, mark)
        self.pipes = Pipes(self.process, feed, lambda pid: None)

    def members(self) -> list[ProcessInfo]:
        self._tree.add_group(self.process.pid)
        return self._tree.members()

    def never_ran(self, output: Sequence[bytes | None]) -> bool:
        return False

    def close(self) -> None:
        self.pipes.close()
