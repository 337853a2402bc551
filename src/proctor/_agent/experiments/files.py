"""Finds which files of a folder have changed, and puts them back. The supervisor uses it too, between experiments."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

Change = Literal["created", "changed", "deleted"]

# These belong to tools that may be at work meanwhile, or are too large to look through after every run.
_PASSED_OVER = frozenset(
    {".git", ".hg", ".svn", ".jj", ".proctor", ".tox", ".nox", ".idea", ".vscode", ".mypy_cache", ".ruff_cache"}
    | {"node_modules", "site-packages"}
)
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
_EDITED_BY_HAND = (".py", ".pyi", ".swp", ".swo", "~", "#")  # source files, and editors' own
MOST_FILES = 100_000
BYTECODE = "__pycache__"


class Stamp(NamedTuple):
    mode: int
    size: int = 0
    modified: int = 0  # nanoseconds


def scan(root: str, bounded: bool = True) -> dict[str, Stamp]:
    """Every file and folder, by its relative path. If `bounded`, raises OverflowError past MOST_FILES."""
    found: dict[str, Stamp] = {}
    folders = [""]
    for folder in folders:
        entries = []
        with contextlib.suppress(OSError), os.scandir(os.path.join(root, folder)) as listing:
            entries = list(listing)
        if folder and any(entry.name in _ENVIRONMENT_MARKS for entry in entries):
            continue
        for entry in entries:
            if entry.name in _PASSED_OVER:
                continue
            path = os.path.join(folder, entry.name)
            with contextlib.suppress(OSError):
                info = entry.stat(follow_symlinks=False)
                mode = info.st_mode
                found[path] = Stamp(mode) if stat.S_ISDIR(mode) else Stamp(mode, info.st_size, info.st_mtime_ns)
                if stat.S_ISDIR(mode) and entry.name != BYTECODE:
                    folders.append(path)
        if bounded and len(found) > MOST_FILES:
            raise OverflowError(f"{root} holds more than {MOST_FILES:,} files")
    return found


def differences(before: Mapping[str, Stamp], after: Mapping[str, Stamp]) -> dict[str, Change]:
    """Sorted so that a folder comes after what it holds. Bytecode is left out."""
    changed = {path for path, _ in before.items() ^ after.items() if os.path.basename(path) != BYTECODE}
    return {
        path: "created" if path not in before else "changed" if path in after else "deleted"
        for path in sorted(changed, reverse=True)
    }


def author(path: str, change: Change, notes: Mapping[str, Collection[str]]) -> Literal["tests", "unsure", "user"]:
    """Who made a change, going by what `activity` noted. It does not see what native code and child processes write."""
    wrote, moved = notes.get("wrote", ()), notes.get("moved", ())
    if path in wrote or any((path + os.sep).startswith(each + os.sep) for each in moved):
        return "tests"
    if path.endswith(_EDITED_BY_HAND):
        return "user"
    return "unsure" if change == "created" or "child" in notes.get("used", ()) else "user"


def put_back(root: str, path: str, before: Stamp | None, backup: str) -> None:
    """Make a path as it was, from its copy under `backup`.

    Raises OSError, also for a file without a copy and for a new folder that still holds something.
    """
    full, copy = os.path.join(root, path), os.path.join(backup, path)
    is_folder = os.path.isdir(full) and not os.path.islink(full)
    if before and stat.S_ISDIR(before.mode):
        if os.path.lexists(full) and not is_folder:
            os.unlink(full)
        os.makedirs(full, exist_ok=True)
        os.chmod(full, stat.S_IMODE(before.mode))
        return
    if before:
        os.lstat(copy)
    if is_folder:
        shutil.rmtree(os.path.join(full, BYTECODE), ignore_errors=True)
        os.rmdir(full)
    elif os.path.lexists(full):
        os.unlink(full)
    if before:
        copy_file(copy, full)


def copy_file(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(target)  # it may be a link, or read-only
    shutil.copy2(source, target, follow_symlinks=False)
