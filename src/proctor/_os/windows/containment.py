"""Containment by a job, which the keeper itself is in. It has the only handle, so the job is killed if it is."""

from __future__ import annotations

import _winapi
import ctypes
import errno
import msvcrt
import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress

from ..keeper_messages import Exited, Launch, Setup
from ..portable import library
from ..process_info import ProcessInfo
from . import api, jobs, processes, sockets

_NO_DIALOGUES = msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX | msvcrt.SEM_NOOPENFILEERRORBOX

_keepers: dict[int, subprocess.Popen[bytes]] = {}


def keeper_setup() -> Setup:
    return Setup([], 0)


def spawn_keeper(script: str, line: int, in_supervisor: bool) -> int:
    """In a group of its own, which Ctrl-C does not reach until the keeper is ready for it."""
    with api.closing(line):
        os.set_handle_inheritable(line, True)
        keeper = subprocess.Popen(
            [api.interpreter(), "-I", "-S", script, str(line)],
            env=os.environ | {library.FOLDER_VARIABLE: library.psutil_folder()},
            stdin=_standard(0),
            stdout=_standard(1),
            stderr=_standard(2),
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [line]}),
            creationflags=subprocess.CREATE_NEW_PROCESS_GROUP
            | (0 if api.GetConsoleCP() else subprocess.CREATE_NO_WINDOW),
        )
    _keepers[keeper.pid] = keeper
    return keeper.pid


def _standard(descriptor: int) -> int:
    """Unless each stream is named, a child inherits none that is a file or a pipe."""
    try:
        return descriptor if msvcrt.get_osfhandle(descriptor) > 0 else subprocess.DEVNULL
    except OSError:
        return subprocess.DEVNULL


def reap_keeper(pid: int) -> int | None:
    if (status := _keepers[pid].poll()) is not None:
        del _keepers[pid]
    return status


def adopt_orphans() -> None:
    """There is no subreaper."""


def follow_tree(keeper: ProcessInfo) -> Callable[[], list[ProcessInfo]]:
    """A killed keeper lets nothing go, unless some process was looking at its job just then."""
    return lambda: processes.as_tree(jobs.pids_kept_by(keeper.identity) or (), keeper.pid)


class Container:
    """A keeper's tree, as the keeper itself sees it."""

    def __init__(self, line: int, setup: Setup) -> None:
        os.set_handle_inheritable(line, False)
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        api.SetConsoleCtrlHandler(None, False)  # or its children would inherit its deafness to Ctrl-C
        msvcrt.SetErrorMode(_NO_DIALOGUES)  # they inherit this too
        own = processes.find(os.getpid())
        assert own
        jobs.enclose(api.GetCurrentProcess(), jobs.KILL_ON_CLOSE | jobs.NO_CRASH_DIALOGUE, jobs.name_for(own.identity))
        self._children: dict[int, subprocess.Popen[bytes]] = {}  # by handle
        self._cpus = ctypes.c_size_t()
        api.GetProcessAffinityMask(api.GetCurrentProcess(), ctypes.byref(self._cpus), ctypes.byref(ctypes.c_size_t()))

    def spawn(self, launch: Launch) -> int:
        env = {name.upper(): value for name, value in launch.env.items()}
        env[library.FOLDER_VARIABLE] = library.psutil_folder()
        with ExitStack() as stack:
            files = {path: _open_output(path, stack) for path in {launch.stdout, launch.stderr} if path}
            if launch.cpus:  # for the child to inherit
                api.SetProcessAffinityMask(api.GetCurrentProcess(), sum(1 << cpu for cpu in launch.cpus))
                stack.callback(api.SetProcessAffinityMask, api.GetCurrentProcess(), self._cpus)
            child = subprocess.Popen(
                [_locate(launch.argv[0], env, launch.cwd), *launch.argv[1:]],
                env=env,
                cwd=launch.cwd or None,
                stdin=_standard(0) if launch.stdin else subprocess.DEVNULL,
                stdout=files.get(launch.stdout, _standard(1)),
                stderr=files.get(launch.stderr, _standard(2)),
            )
        self._children[int(child._handle)] = child  # type: ignore[attr-defined]
        return child.pid

    def wait(self, readers: list[int], timeout: float) -> None:
        sockets.wait([*readers, *self._children], [], timeout)

    def reap(self) -> list[Exited]:
        ended = [handle for handle, child in self._children.items() if child.poll() is not None]
        found = []
        for handle in ended:
            cpu, child = api.process_times(handle)[1], self._children.pop(handle)
            found.append(Exited(child.pid, child.returncode, cpu, self.is_empty()))
        return found

    def is_empty(self) -> bool:
        return not (self._children or self.tree())

    def tree(self) -> list[ProcessInfo]:
        return processes.descendants(os.getpid())


def _open_output(path: str, stack: ExitStack) -> int:
    """At its end. A handle that can only append would do better, but programs built on Cygwin cannot write to one."""
    if path.startswith("\\\\.\\pipe\\"):
        descriptor = msvcrt.open_osfhandle(
            _winapi.CreateFile(path, _winapi.GENERIC_WRITE | 0x80, 0, 0, _winapi.OPEN_EXISTING, 0, 0), os.O_NOINHERIT
        )  # with FILE_READ_ATTRIBUTES
    else:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_BINARY)
        with suppress(OSError):
            os.lseek(descriptor, 0, os.SEEK_END)
    stack.callback(os.close, descriptor)
    return descriptor


def _locate(program: str, env: dict[str, str], cwd: str) -> str:
    """As a shell would, with PATHEXT, but not in the working directory unless the name has a folder."""
    suffixes = [each for each in env.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";") if each]
    names = [program] * ("." in os.path.basename(program)) + [program + suffix for suffix in suffixes]
    for folder in [cwd] if os.path.dirname(program) else filter(None, env.get("PATH", "").split(";")):
        for name in names:
            if os.path.lexists(path := os.path.join(folder.strip('"'), name)) and not os.path.isdir(path):
                return os.path.abspath(path)
    raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
