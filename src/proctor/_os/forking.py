"""Forking a new process from a template, below a keeper of its own. Only the Linux back end does."""

from __future__ import annotations

import _thread
import gc
import os
import signal
import sys
import warnings
from collections.abc import Collection

from .keeper import KeeperProcess, Line
from .keeper_messages import Forked, Setup
from .linux import libc, processes, procfs
from .linux.containment import Container
from .posix.spawn import open_output, reap_keeper
from .process_info import FORKED_KEEPER, ProcessInfo
from .real import Real

_keepers: list[int] = []  # those that this template has forked and not yet reaped


def obstacle_to_fork(ignore: Collection[int]) -> str:
    """What a fork would lack, or share with its siblings. Native thread pools, such as numpy's, survive forks."""
    threading = sys.modules.get("threading")
    if _thread._count() or (threading and threading.active_count() > 1):
        return "a Python thread is running"
    if any(each.parent == os.getpid() and each.pid not in _keepers for each in processes.descendants(os.getpid())):
        return "a child process is running"
    for descriptor in procfs.numbered("/proc/self/fd"):
        try:
            if os.get_inheritable(descriptor) or descriptor in ignore:
                continue  # it came from outside, and every process gets it
            target = os.readlink(f"/proc/self/fd/{descriptor}")
        except OSError:
            continue
        if target.startswith("socket:"):
            return "a socket is open"
        if target.startswith(("/dev/nvidia", "/dev/kfd")):
            return "a GPU is open"
    return ""


def fork_under_keeper(line: int, log: str, foreground: bool) -> bool:
    _keepers[:] = [pid for pid in _keepers if reap_keeper(pid) is None]
    mask = signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals())
    try:
        if keeper := _fork():
            _keepers.append(keeper)
            return False
        _keepers.clear()
        try:
            _become_keeper(line, log, foreground)
        except BaseException:
            Real.exit(1)  # it must never fall back into the template's code; the supervisor sees a lost keeper
        return True
    finally:
        Real.close(line)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about native threads
        return os.fork()


def _become_keeper(descriptor: int, log: str, foreground: bool) -> None:
    """Returns only in the keeper's child."""
    os.setpgid(0, 0)
    libc.become_subreaper()
    line = Line(descriptor)
    setup, own = line.next(wait=True), processes.find(os.getpid())
    if not isinstance(setup, Setup) or own is None:
        Real.exit(1)
    line.send(Forked(own.identity, _ancestors(own)))
    ignores_children = signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN  # by a preloaded module; no status survives
    if ignores_children:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    group = setup.terminal_group if foreground else 0
    if (pid := _fork()) == 0:
        if ignores_children:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.setpgid(0, group)
        _redirect(log, foreground)
        return
    gc.disable()  # a finalizer of the template's must not run here
    libc.set_name(FORKED_KEEPER)
    for inherited in procfs.numbered("/proc/self/fd"):  # or the template's connections would outlast the template
        if inherited > 2 and inherited != descriptor:
            os.closerange(inherited, inherited + 1)
    keeper = KeeperProcess(line, Container(descriptor, setup))
    keeper.announce(pid)
    keeper.run()


def _ancestors(process: ProcessInfo) -> list[int]:
    parent = processes.find(process.parent)
    return [process.parent, *(_ancestors(parent) if parent else [])]


def _redirect(log: str, foreground: bool) -> None:
    if log:
        file = open_output(log)
        os.dup2(file, 1)
        os.dup2(file, 2)
        os.close(file)
    if not foreground:
        file = os.open(os.devnull, os.O_RDONLY)
        os.dup2(file, 0)
        os.close(file)
