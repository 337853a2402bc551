"""Private directories: warm from one child to the next, and replaced after a crash.

A link in the worker's scratch directory names each variable's current directory, so that forked copies and the
worker's later processes under `--isolate` find it too. Users hold a shared lock on it, so none loses it while in use.
"""

import fcntl
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from proctor.testing._scratch import remove_tree, scratch


class Lease:
    """One child's use of the current directories of some variables."""

    def __init__(self, variables: Iterable[str]) -> None:
        self._held = {variable: _Held(variable) for variable in variables}

    def added_to(self, env: Mapping[str, str] | None) -> Mapping[str, str] | None:
        if not self._held:
            return env
        given = {os.fsdecode(name): value for name, value in (os.environ if env is None else env).items()}
        return given | {variable: held.path for variable, held in self._held.items()}

    def end(self, *, spoilt: bool) -> None:
        while self._held:
            self._held.popitem()[1].release(spoilt)


class _Held:
    def __init__(self, variable: str) -> None:
        self._root = scratch()
        self._link = os.path.join(self._root, f"current-{variable}")
        with _Locked(self._root):
            if not os.path.isdir(self._link):
                name = os.urandom(4).hex()
                os.mkdir(os.path.join(self._root, name), 0o700)
                with suppress(FileNotFoundError):
                    os.unlink(self._link)
                os.symlink(name, self._link)
            self.path = os.path.join(self._root, os.readlink(self._link))
            # Beside the directory, not on it: the child may lock that itself.
            self._users = os.open(f"{self.path}.users", os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(self._users, fcntl.LOCK_SH)

    def release(self, spoilt: bool) -> None:
        with suppress(OSError), _Locked(self._root):
            current = os.path.islink(self._link) and os.readlink(self._link) == os.path.basename(self.path)
            if current and spoilt:
                os.unlink(self._link)
            if spoilt or not current:
                fcntl.flock(self._users, fcntl.LOCK_EX | fcntl.LOCK_NB)  # fails unless this is its last user
                remove_tree(self.path)
                os.unlink(f"{self.path}.users")
        fcntl.flock(self._users, fcntl.LOCK_UN)
        os.close(self._users)


class _Locked:
    """Excludes other threads and processes. Unlocked by hand, since a fork may have copied the descriptor."""

    def __init__(self, root: str) -> None:
        self._path = os.path.join(root, "lock")

    def __enter__(self) -> None:
        self._descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        os.close(self._descriptor)
