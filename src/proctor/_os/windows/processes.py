"""Finding processes through their keeper's job."""

import ctypes
import os
from collections.abc import Iterable
from ctypes.wintypes import DWORD

from ..portable.library import ask
from ..portable.library import command as command
from ..portable.library import variable as variable
from ..process_info import ProcessInfo, parents_first
from . import api, jobs
from . import control as control

_STILL_RUNNING = 258  # WAIT_TIMEOUT
_STILL_ACTIVE = 259
_NO_START_TIME = 1 << 62  # thousands of years from now
_CONSOLE_HOSTS = ("conhost.exe", "openconsole.exe")  # Windows starts and ends one for each new console


def find(pid: int) -> ProcessInfo | None:
    """None unless it is alive. Windows has no groups, and does not tell cheaply whether a process is asleep."""
    with api.closing(api.OpenProcess(api.PROCESS_QUERY | api.SYNCHRONIZE, False, pid)) as handle:
        if not handle or (started := _start_time(handle)) is None:
            return None
        basics, path = api.BasicInformation(), ctypes.create_unicode_buffer(1024)
        api.QueryProcess(handle, 0, ctypes.byref(basics), ctypes.sizeof(basics), None)
        api.QueryImageName(handle, 0, path, DWORD(len(path)))
    return ProcessInfo((pid, started), basics.parent, 0, 0, os.path.basename(path.value), "running")


def _start_time(handle: int) -> int | None:
    """None once it has ended. Wine sets the time only when start-up is over, and an identity must never change."""
    started = api.process_times(handle)[0]
    for _ in range(1000):
        if started < _NO_START_TIME or api.WaitForSingleObject(handle, 1) != _STILL_RUNNING:
            break
        started = api.process_times(handle)[0]
    return started if api.WaitForSingleObject(handle, 0) == _STILL_RUNNING else None


def is_dying(pid: int) -> bool:
    """A process has its exit code as soon as it is terminated, well before it is gone."""
    with api.closing(api.OpenProcess(api.PROCESS_QUERY, False, pid)) as handle:
        code = DWORD()
        return not (handle and api.GetExitCodeProcess(handle, code) and code.value == _STILL_ACTIVE)


def as_tree(pids: Iterable[int], root: int) -> list[ProcessInfo]:
    found = [each for each in map(find, pids) if each and each.name.lower() not in _CONSOLE_HOSTS]
    return parents_first(found, root)


def descendants(root: int) -> list[ProcessInfo]:
    """The live processes below `root`, each after its parent. For a keeper, that is all that it contains."""
    if (found := find(root)) is None:
        return []
    if (pids := jobs.pids_kept_by(found.identity)) is None:
        children = ask(root, lambda process: [each.pid for each in process.children(recursive=True)], [])
        return as_tree(children, root)
    tree = as_tree(set(pids) - {root}, root)
    # A listed process may have ended, and its pid have gone to a stranger, before it was looked at.
    still_listed = set(jobs.pids_kept_by(found.identity) or ()) if tree else ()
    return parents_first((each for each in tree if each.pid in still_listed), root)


class Births:
    """Tells cheaply that the job of the keeper `root` holds the same processes as before."""

    def __init__(self, root: int) -> None:
        self._keeper = find(root)
        self._pids: list[int] | None = None

    def any_since_last_time(self) -> bool:
        before, self._pids = self._pids, jobs.pids_kept_by(self._keeper.identity) if self._keeper else None
        return self._pids is None or self._pids != before
