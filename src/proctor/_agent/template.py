"""The template: a process that has done the slow imports, and forks a fresh one on request."""

from __future__ import annotations

import _thread
import gc
import importlib
import os
import sys
import warnings

from . import procfs
from .link import Link
from .real import Real


def preload(modules: list[str], search_path: list[str]) -> str:
    """Import the modules as the tests would find them. Returns what went wrong, if anything."""
    own_path = sys.path[:]
    sys.path[:] = search_path or own_path
    try:
        for name in modules:
            try:
                importlib.import_module(name)
            except Exception as error:
                return f"--preload {name}: {type(error).__name__}: {error}"
    finally:
        sys.path[:] = own_path + [entry for entry in sys.path if entry not in (*search_path, *own_path)]
    return ""


def _reason_not_to_fork(link: Link) -> str:
    """What a fork would lack, or share with its siblings. Native thread pools, such as numpy's, mind forks."""
    threading = sys.modules.get("threading")
    if _thread._count() or (threading and threading.active_count() > 1):
        return "a Python thread is running"
    if procfs.descendants(link.pid):
        return "a child process is running"
    for descriptor in procfs.numbered("/proc/self/fd"):
        try:
            if os.get_inheritable(descriptor) or descriptor == link.fileno():
                continue  # it came from outside, and every process gets it
            target = os.readlink(f"/proc/self/fd/{descriptor}")
        except OSError:
            continue
        if target.startswith("socket:"):
            return "a socket is open"
        if target.startswith(("/dev/nvidia", "/dev/kfd")):
            return "a GPU is open"
    return ""


def serve(link: Link) -> None:
    """Fork whenever the supervisor asks, one child at a time. Returns only in a child."""
    link.send("template", _reason_not_to_fork(link))
    sys.stdout.flush()
    sys.stderr.flush()
    gc.freeze()  # or each child's collections would copy every page
    while True:
        try:
            _, own_group, log = link.receive("fork")
        except KeyboardInterrupt:
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about native threads
            pid = os.fork()
        if pid == 0:
            return _become_fresh(link, own_group, log)
        link.send("forked", pid)
        link.send("exited", _wait(pid))


def _wait(pid: int) -> int:
    while True:
        try:
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except KeyboardInterrupt:
            continue  # the terminal's, which the child has had too
        except ChildProcessError:  # a preloaded module ignores SIGCHLD, so no status can be known
            Real.exit(1)


def _become_fresh(link: Link, own_group: bool, log: str) -> None:
    link.close()
    if log:
        file = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(file, 1)
        os.dup2(file, 2)
        os.close(file)
    if own_group:
        os.setpgid(0, 0)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # Python's own generator does this by itself
