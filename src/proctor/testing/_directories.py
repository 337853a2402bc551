"""The worker's scratch directory, and in it the private directories: warm between children, replaced after a crash.

A file in the scratch directory names each variable's current directory, so that forked copies and the worker's later
processes under `--isolate` find it too. Those who use a directory hold a shared lock, so none loses it while in use.
"""

import atexit
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from proctor._os import files
from proctor._os.real import Real
from proctor.testing._supervisor import bridge

_PREFIX = "proctor-testing-"
_IN_USE = "in-use"  # a file that the owner of a scratch directory locks
_CLAIMED = "claimed"  # a file made after that, so that a sweep spares a directory that is just being made

_own_scratch: list[str] = []


class PrivateDirectories:
    """One child's use of the current directories of some variables."""

    def __init__(self, variables: Iterable[str]) -> None:
        self._held = {variable: _Held(variable) for variable in variables}

    def added_to(self, env: Mapping[str, str] | None) -> Mapping[str, str] | None:
        if not self._held:
            return env
        given = {os.fsdecode(name): value for name, value in (os.environ if env is None else env).items()}
        return given | {variable: held.path for variable, held in self._held.items()}

    def release(self, *, replace: bool) -> None:
        while self._held:
            self._held.popitem()[1].release(replace)


class _Held:
    def __init__(self, variable: str) -> None:
        self._pointer = os.path.join(root := scratch(), f"current-{variable}")
        with _current_name(self._pointer) as (pointer, name):
            if not (name and os.path.isdir(os.path.join(root, name))):
                os.mkdir(os.path.join(root, name := os.urandom(4).hex()), 0o700)
                os.ftruncate(pointer, 0)
                os.write(pointer, name.encode())
            self.path = os.path.join(root, name)
            self._users = _open(f"{self.path}.users")  # beside the directory, which the child may lock itself
            files.lock(self._users, shared=True, wait=True)

    def release(self, replace: bool) -> None:
        files.unlock(self._users)
        unused = False
        with suppress(OSError), _current_name(self._pointer) as (pointer, name):
            is_current = name == os.path.basename(self.path)
            if is_current and replace:
                os.ftruncate(pointer, 0)
            unused = (replace or not is_current) and files.lock(self._users, shared=False, wait=False)
        os.close(self._users)
        if unused:
            files.remove_tree(self.path)
            with suppress(OSError):
                os.unlink(f"{self.path}.users")


def _open(path: str) -> int:
    return os.open(path, os.O_CREAT | os.O_RDWR, 0o600)


@contextmanager
def _current_name(path: str) -> Iterator[tuple[int, str]]:
    """The open file and what it says, while other threads and processes are kept out."""
    pointer = _open(path)
    try:
        files.lock(pointer, shared=False, wait=True)
        name = os.read(pointer, 100).decode()
        os.lseek(pointer, 0, os.SEEK_SET)
        yield pointer, name
    finally:
        files.unlock(pointer)
        os.close(pointer)


def scratch() -> str:
    """Under proctor, the supervisor removes it however the worker ends. Forked copies of the worker share it."""
    if given := getattr(bridge(), "scratch", None):
        os.makedirs(given, mode=0o700, exist_ok=True)
        return str(given)
    if not any(map(os.path.isdir, _own_scratch)):
        _own_scratch.append(_make_scratch())
    return next(filter(os.path.isdir, _own_scratch))  # threads that each made one still agree on the first


def _make_scratch() -> str:
    os.mkdir(path := os.path.join(files.short_temp_directory(), _PREFIX + os.urandom(4).hex()), 0o700)
    files.lock(in_use := _open(os.path.join(path, _IN_USE)), shared=False, wait=True)
    os.close(_open(os.path.join(path, _CLAIMED)))
    atexit.register(_remove_at_exit, path, in_use, Real.getpid())
    _sweep(path)
    return path


def _remove_at_exit(path: str, in_use: int, owner: int) -> None:
    if Real.getpid() == owner:
        _sweep(path)
        with suppress(OSError):
            os.close(in_use)
        files.remove_tree(path)


def _sweep(own: str) -> None:
    """Remove the scratch directories of this user's workers that were killed before they could do so."""
    with suppress(OSError), os.scandir(os.path.dirname(own)) as entries:
        for path in [each.path for each in entries if each.name.startswith(_PREFIX) and each.path != own]:
            with suppress(OSError):
                if os.lstat(path).st_uid == os.lstat(own).st_uid and os.path.exists(os.path.join(path, _CLAIMED)):
                    with open(os.path.join(path, _IN_USE), "r+b") as in_use:
                        is_abandoned = files.lock(in_use.fileno(), shared=False, wait=False)
                    if is_abandoned:
                        files.remove_tree(path)
