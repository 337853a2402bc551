"""Reading /proc, where a file may be gone or denied at any moment."""

import os

from ..real import Real

TICKS = os.sysconf("SC_CLK_TCK")  # in a second
PAGE = os.sysconf("SC_PAGE_SIZE")


def read(path: str) -> bytes:
    """The file's content, or nothing."""
    try:
        file = Real.open(path, os.O_RDONLY)
    except OSError:
        return b""
    data = b""
    try:
        while chunk := Real.read(file, 65536):
            data += chunk
    except OSError:
        pass
    finally:
        Real.close(file)
    return data


def numbered(folder: str) -> list[int]:
    try:
        return [int(name) for name in Real.listdir(folder) if name.isdigit()]
    except OSError:
        return []


def number_after(label: bytes, path: str) -> int | None:
    _, found, rest = read(path).partition(label)
    return int(rest.split()[0]) if found else None


def stat(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat, at the indexes that proc(5) gives them. Empty if the process is gone."""
    head, found, rest = read(f"/proc/{pid}/stat").rpartition(b")")
    return [b"", *head.split(b" (", 1), *rest.split()] if found else []
