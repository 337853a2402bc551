"""Temporary files and directories, and locks."""

from __future__ import annotations

import os
import sys

from . import NATIVE_LINUX
from .directories import remove_tree as remove_tree
from .directories import short_temp_directory as short_temp_directory
from .real import Real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

if sys.platform == "win32":
    from .windows import descriptors as _system
else:
    from .posix import descriptors as _system

lock = _system.lock
unlock = _system.unlock
read_at = _system.read_at

_SHARING_TRIES = 40


def try_lock(descriptor: int, shared: bool) -> bool:
    """Lock an open file until it is closed, if nobody else's lock is in the way."""
    return lock(descriptor, shared=shared, wait=False)


def account_home() -> str | None:
    """The home directory that the system has on record for this user, whatever HOME says."""
    if sys.platform == "win32":
        return os.environ.get("USERPROFILE")
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:  # a container's user may have no entry
        return None


def is_open_elsewhere(path: str) -> bool:
    """Whether some process has the file open. Only Linux can tell, by refusing a lease on it; elsewhere it is False."""
    if sys.platform != "linux" or not NATIVE_LINUX:
        return False
    import fcntl
    import signal

    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO, for a lease that is broken, would end proctor
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def find_program(name: str, path: str | None) -> str | None:
    """As `shutil.which`, which before Python 3.12 would not add `.exe` to a name that has a folder."""
    import shutil

    return shutil.which(name, path=path) or (shutil.which(f"{name}.exe", path=path) if os.name == "nt" else None)


def open_lock_for(directory: str) -> int:
    """A descriptor whose lock stands for the directory. Windows cannot open one, so there it is a temporary file's."""
    if sys.platform == "win32":
        import zlib

        name = f"proctor-{zlib.crc32(os.fsencode(os.path.normcase(directory))):x}.lock"
        return Real.open(os.path.join(short_temp_directory(), name), os.O_RDWR | os.O_CREAT)
    return Real.open(directory, os.O_RDONLY)


def despite_readers(change: Callable[[], object]) -> None:
    """Rename or remove a file. Windows refuses while it is open elsewhere, as it is for a moment in a virus scanner."""
    for _ in range(_SHARING_TRIES if sys.platform == "win32" else 0):
        try:
            change()
            return
        except PermissionError:
            Real.sleep(0.05)
    change()


class OutputFile:
    """A temporary file for a command's output. Where none can be made, as on a full disk, the output is dropped."""

    def __enter__(self) -> OutputFile:
        self.path = os.path.join(short_temp_directory(), f"proctor-{os.urandom(8).hex()}.log")
        try:
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        except OSError:
            self.path = os.devnull
        return self

    def __exit__(self, *_: object) -> None:
        import contextlib

        if self.path != os.devnull:
            with contextlib.suppress(OSError):
                os.unlink(self.path)

    def last_words(self) -> str:
        """Its last line after a colon, or nothing."""
        try:
            with open(self.path, "rb") as file:
                file.seek(max(0, os.path.getsize(self.path) - 500))
                lines = file.read(500).decode(errors="replace").strip().splitlines()
        except OSError:
            return ""
        return f": {lines[-1]}" if lines else ""
