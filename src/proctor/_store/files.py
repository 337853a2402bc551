"""Reading files within a limit, and writing them so that no reader finds one torn."""

import contextlib
import json
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from proctor._model.errors import UsageError
from proctor._model.units import show_size
from proctor._os.files import despite_readers

_CHUNK = 2**20


def read_limited(path: Path, limit: int) -> bytes:
    """Raises UsageError for a file that cannot be read, or that has more than `limit` bytes."""
    chunks: list[bytes] = []
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            while size <= limit and (chunk := file.read(_CHUNK)):
                chunks.append(chunk)
                size = max(size, (len(chunks) - 1) * _CHUNK + len(chunk))
        if size > limit:
            raise UsageError(f"{path}: too large; the limit is {show_size(limit)}")
        return b"".join(chunks)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def decode(data: bytes, name: str) -> str:
    """UTF-8, -16 or -32, with a byte order mark or without. `name` is for the error."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}: line {line} is not {error.encoding.upper()}; save the file as UTF-8") from None


def is_special(path: Path) -> bool:
    """A device or a pipe, such as /dev/stdout, is written to and never replaced."""
    try:
        return path.as_posix().startswith(("/dev/std", "/dev/fd/", "/proc/")) or not stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False


def remove_stale(path: Path) -> None:
    if not is_special(path):
        despite_readers(lambda: path.resolve().unlink(missing_ok=True))


def write_whole(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Write beside `path`, then rename into place. Raises OSError, and then leaves nothing behind."""
    chunks = [content] if isinstance(content, bytes) else content
    if is_special(path):
        is_stdout = path.as_posix() == "/dev/stdout"  # which Windows has no path for
        with open(1 if is_stdout else path, "ab", closefd=not is_stdout) as file:
            file.writelines(chunks)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:200]}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
        despite_readers(lambda: draft.replace(path))
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
