"""The worker's own directory, which holds private directories, and outside pytest services' logs."""

import atexit
import fcntl
import os
import stat
from contextlib import suppress

from proctor._os.real import Real
from proctor.testing._journal import worker_scratch

_PREFIX = "proctor-testing-"
_CLAIMED = "claimed"  # a file made once the directory is locked, so that a sweep spares one that is just being made
_LONGEST_PARENT = 30  # with the names below it, a private directory stays short enough to hold a Unix socket

_made: list[str] = []


def scratch() -> str:
    """Forked copies of the worker share it."""
    if given := worker_scratch():
        os.makedirs(given, mode=0o700, exist_ok=True)
        return given
    if not any(map(os.path.isdir, _made)):
        _made.append(_make())
    return next(filter(os.path.isdir, _made))  # threads that each made one still agree on the first


def remove_tree(path: str) -> None:
    import shutil

    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path) and not os.path.islink(path):  # some caches, such as Go's, are made read-only
        with suppress(OSError):
            os.chmod(path, stat.S_IRWXU)
            for parent, names, _ in os.walk(path):
                for inner in (os.path.join(parent, name) for name in names):
                    if not os.path.islink(inner):
                        os.chmod(inner, stat.S_IRWXU)
        shutil.rmtree(path, ignore_errors=True)


def _make() -> str:
    import tempfile

    parent = tempfile.gettempdir()
    if not os.path.isdir(parent) or (len(parent) > _LONGEST_PARENT and os.access("/tmp", os.W_OK)):
        parent = "/tmp"
    _sweep(parent)
    path = tempfile.mkdtemp(prefix=_PREFIX, dir=parent)
    with suppress(OSError):
        fcntl.flock(os.open(path, os.O_RDONLY), fcntl.LOCK_EX)  # held until this process ends
        os.close(os.open(os.path.join(path, _CLAIMED), os.O_CREAT, 0o600))
    atexit.register(_remove_at_exit, path, Real.getpid())
    return path


def _remove_at_exit(path: str, owner: int) -> None:
    if Real.getpid() == owner:
        remove_tree(path)
        _sweep(os.path.dirname(path))


def _sweep(parent: str) -> None:
    """Remove the directories of this user's workers that were killed before they could do so."""
    with suppress(OSError):
        for name in os.listdir(parent):
            if name.startswith(_PREFIX):
                _remove_if_abandoned(os.path.join(parent, name))


def _remove_if_abandoned(path: str) -> None:
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if os.fstat(descriptor).st_uid == os.geteuid() and os.path.exists(os.path.join(path, _CLAIMED)):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove_tree(path)
        finally:
            os.close(descriptor)
