"""Writing files so that no reader finds one torn."""

import contextlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path


def _is_special(path: Path) -> bool:
    """A device or a pipe, such as /dev/stdout, is written to and never replaced."""
    try:
        return str(path).startswith(("/dev/std", "/dev/fd/", "/proc/")) or not stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False


def remove_stale(path: Path) -> None:
    if not _is_special(path):
        path.resolve().unlink(missing_ok=True)


def write_whole(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Write beside `path`, then rename into place. Raises OSError, and then leaves nothing behind."""
    chunks = [content] if isinstance(content, bytes) else content
    if _is_special(path):
        with path.open("ab") as file:
            file.writelines(chunks)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:200]}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
