"""How a keeper is started, and how it starts and reaps its children."""

from __future__ import annotations

import errno
import os
import signal
import sys

from .. import BACKEND, BACKEND_VARIABLE
from ..keeper_messages import Launch, Setup
from ..real import Real
from .control import SIGNAL_MASK
from .descriptors import wait

_PYTHON = sys.executable  # before a test that uses proctor.testing patches it


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def keeper_setup() -> Setup:
    return Setup(SIGNAL_MASK, os.getpgrp() if _has_terminal() else 0)


def spawn_keeper(script: str, line: int, in_supervisor: bool, variables: dict[str, str] | None = None) -> int:
    """Start it with every signal blocked, and in a group of its own, so that only SIGKILL can end it early."""
    try:
        os.set_inheritable(line, True)
        argv = [_PYTHON, "-I", "-S", script, str(line)]
        env = {**os.environ, BACKEND_VARIABLE: BACKEND, **(variables or {})}
        if in_supervisor:
            return _fork_and_exec(argv, env)
        return os.posix_spawn(argv[0], argv, env, setpgroup=0, setsigmask=signal.valid_signals())
    finally:
        os.close(line)


def _fork_and_exec(argv: list[str], env: dict[str, str]) -> int:
    """`posix_spawn` waits for the exec, so a child that was stopped just before it would hold up every clock."""
    import warnings  # not at the top, where keepers would pay for it

    mask = signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about threads, whose locks the child does not need
            if pid := os.fork():
                return pid
        try:
            os.setpgid(0, 0)
            os.execve(argv[0], argv, env)
        finally:
            Real.exit(127)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def reap_keeper(pid: int) -> int | None:
    """Its status, or None while it runs."""
    try:
        ended, status = os.waitpid(pid, os.WNOHANG)
    except ChildProcessError:  # SIGCHLD is ignored
        return 0
    return status if ended else None


def open_output(path: str) -> int:
    # Without O_NONBLOCK, opening a FIFO whose reader has gone would wait for ever.
    descriptor = Real.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK, 0o666)
    os.set_blocking(descriptor, True)
    return descriptor


def _locate(program: str, env: dict[str, str]) -> str:
    if "/" in program:
        return program
    for folder in env.get("PATH", os.defpath).split(":"):
        if os.access(path := os.path.join(folder or ".", program), os.X_OK) and not os.path.isdir(path):
            return path
    raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))


class Children:
    """The keeper's own children. Making this takes over the process's signals."""

    def __init__(self, line: int, setup: Setup) -> None:
        self.any_left = True
        self._setup = setup
        os.set_inheritable(line, False)
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGCHLD})

    def wait(self, readers: list[int], timeout: float) -> None:
        """Wait until one of `readers` is ready or a child has ended."""
        if self._woken in wait([self._woken, *readers], [], timeout):
            Real.read(self._woken, 4096)

    def spawn(self, launch: Launch, variables: dict[str, str]) -> int:
        opened: dict[str, int] = {}
        home = Real.open(".", getattr(os, "O_PATH", os.O_RDONLY)) if launch.cwd else None  # its path may be gone
        try:
            streams: list[tuple[object, ...]] = []
            if not launch.stdin:
                streams.append((os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0))
            for number, path in ((1, launch.stdout), (2, launch.stderr)):
                if path:
                    if path not in opened:
                        opened[path] = open_output(path)
                    streams.append((os.POSIX_SPAWN_DUP2, opened[path], number))
            if launch.cwd:
                os.chdir(launch.cwd)
            self.any_left = True
            return os.posix_spawn(
                _locate(launch.argv[0], launch.env),
                launch.argv,
                launch.env | variables,
                file_actions=streams,
                setpgroup=self._setup.terminal_group if launch.foreground else 0,
                setsigmask=self._setup.signal_mask,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these for itself alone
            )
        finally:
            for descriptor in opened.values():
                Real.close(descriptor)
            if home is not None:
                os.fchdir(home)
                Real.close(home)

    def reap(self) -> list[tuple[int, int, float]]:
        """The pid, status and CPU seconds of each that has ended."""
        ended, self.any_left = [], True
        try:
            while (found := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = found
                ended.append((pid, os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime))
        except ChildProcessError:
            self.any_left = False
        return ended
