"""Starts a test's child with a core limit and a mark, leaving the test's own limits alone.

Limits must be set between fork and exec. A `preexec_fn` can do that, but it makes subprocess copy the whole test
process, which takes 5 ms in a small one, and runs the fork handlers of libraries such as grpc. util-linux's `prlimit`
sets limits and execs in about 1 ms, so it goes first wherever the child cannot tell the difference.
"""

import functools
import os
import re
import resource
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from ..posix.limits import with_limits
from ..posix.pipes import Pipes
from ..process_info import ProcessInfo
from . import marks, processes

_LAUNCHER = "proctor-launcher"  # prlimit's argv[0], with which its complaints begin
_NO_CORE = 1  # 0 would still pipe a core to apport or systemd-coredump; 1 stops those too, and is too small for a file
_LOADER_VARIABLES = ("LD_PRELOAD", "LD_AUDIT", "LD_DEBUG", "LD_TRACE_LOADED_OBJECTS")  # these would act on prlimit


class Family:
    """A child and all that it starts. `direct` starts it without a launcher."""

    def __init__(self, argv: list[str], options: Mapping[str, Any], feed: bytes | None, core: bool, direct: bool):
        mark, hard = marks.new_mark(), resource.getrlimit(resource.RLIMIT_CORE)[1]
        soft = hard if core or hard == 0 else _NO_CORE
        self._prlimit = _find_prlimit() if not direct and _suits_prlimit(argv[0], options) else None
        if self._prlimit:
            words = [
                f"--core={'unlimited' if soft < 0 else soft}:",
                *([f"--locks={mark[0]}:{mark[1]}"] if mark else []),
            ]
            argv, options = [_LAUNCHER, *words, "--", *argv], {**options, "executable": self._prlimit}
        else:
            limits = {resource.RLIMIT_CORE: (soft, hard)} | ({marks.RLIMIT_LOCKS: mark} if mark else {})
            options = with_limits(options, limits)
        self.process: subprocess.Popen[bytes] = subprocess.Popen(argv, **options)
        root = processes.read(self.process.pid)
        self._tree = marks.marked_tree(root, mark) if root else None
        self.pipes = Pipes(self.process, feed, processes.open_pidfd)

    def members(self) -> list[ProcessInfo]:
        return self._tree.members() if self._tree else []

    def never_ran(self, output: Sequence[bytes | None]) -> bool:
        """Whether the launcher could not exec the program."""
        complained = any((each or b"").startswith(f"{_LAUNCHER}: ".encode()) for each in output)
        return bool(self._prlimit) and self.process.returncode in (1, 126, 127) and complained

    def close(self) -> None:
        self.pipes.close()


@functools.cache
def _find_prlimit() -> str | None:
    return next((path for path in ("/usr/bin/prlimit", "/bin/prlimit") if os.access(path, os.X_OK)), None)


def _suits_prlimit(program: str, options: Mapping[str, Any]) -> bool:
    """Anything doubtful is left to subprocess, so that a program that cannot start raises the usual OSError."""
    env = options.get("env")
    if options.get("executable") or options.get("preexec_fn"):
        return False
    if any(name in (os.environ if env is None else env) for name in _LOADER_VARIABLES):
        return False
    cwd = os.fsdecode(options.get("cwd") or "")
    for directory in [""] if "/" in program else os.get_exec_path(env):
        if os.access(path := os.path.join(cwd, directory, program), os.X_OK):
            return _kernel_can_run(path, cwd)
    return False


def _kernel_can_run(path: str, cwd: str) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            head = os.read(descriptor, 256)
        finally:
            os.close(descriptor)
    except OSError:
        return False
    if script := re.match(rb"#![ \t]*([^ \t\n\0]+)", head):
        return os.access(os.path.join(cwd, os.fsdecode(script[1])), os.X_OK)
    # prlimit would hand a file of any other kind to /bin/sh, and a binary for another machine too.
    return head.startswith(b"\x7fELF") and head[18:20] == _elf_machine()


@functools.cache
def _elf_machine() -> bytes:
    descriptor = os.open("/proc/self/exe", os.O_RDONLY)
    try:
        return os.read(descriptor, 20)[18:]
    finally:
        os.close(descriptor)
