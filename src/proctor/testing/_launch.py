"""Starts a child with a core limit and a family mark, leaving the test's own limits alone.

Limits must be set between fork and exec. A `preexec_fn` can do that, but it makes subprocess copy the whole test
process, which takes 5 ms in a small one, and runs the fork handlers of libraries such as grpc. util-linux's `prlimit`
sets limits and execs in about 1 ms, so it goes first wherever the child cannot tell the difference.
"""

import functools
import os
import re
import resource
import subprocess
from collections.abc import Mapping
from typing import Any

from proctor.testing._tree import RLIMIT_LOCKS, Mark

LAUNCHER = "proctor-launcher"  # prlimit's argv[0], with which its complaints begin
_NO_CORE = 1  # 0 would still pipe a core to apport or systemd-coredump; 1 stops those too, and is too small for a file
_LOADER_VARIABLES = ("LD_PRELOAD", "LD_AUDIT", "LD_DEBUG", "LD_TRACE_LOADED_OBJECTS")  # these would act on prlimit


def launch(
    argv: list[str], options: Mapping[str, Any], mark: Mark | None, *, core: bool, direct: bool
) -> "subprocess.Popen[bytes]":
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    soft = hard if core or hard == 0 else _NO_CORE
    prlimit = _find_prlimit()
    if prlimit and not direct and _suits_prlimit(argv[0], options):
        limits = [f"--core={'unlimited' if soft < 0 else soft}:"]
        if mark:
            limits.append(f"--locks={mark[0]}:{mark[1]}")
        process = subprocess.Popen([LAUNCHER, *limits, "--", *argv], **{**options, "executable": prlimit})
        process.args = argv
        return process

    def prepare() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (soft, hard))
        if mark:
            resource.setrlimit(RLIMIT_LOCKS, mark)
        if theirs := options.get("preexec_fn"):
            theirs()

    return subprocess.Popen(argv, **{**options, "preexec_fn": prepare})


def launcher_failed(returncode: int, *streams: bytes | None) -> bool:
    """Whether prlimit could not exec the program, which therefore never ran."""
    return returncode in (1, 126, 127) and any((each or b"").startswith(f"{LAUNCHER}: ".encode()) for each in streams)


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
