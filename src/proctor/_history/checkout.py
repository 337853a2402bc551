"""Names the state of the working tree, so that two local runs are compared only if nothing was edited.

A clean checkout is its commit. Any other state is a digest of the files that differ, or without git of all files.
What runs write themselves (logs, reports, a test's scratch files) is no edit.
"""

import contextlib
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from proctor._model.summary import Summary
from proctor._store.files import write_whole

_SOURCE = (
    *(".py", ".pyi", ".pyx", ".pxd", ".toml", ".ini", ".cfg", ".sh", ".ps1", ".proto"),
    *(".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".rs", ".go", ".java", ".js", ".ts"),
)
_NOT_THE_PROJECT = ("__pycache__", "node_modules")
_TOOL_FOLDER_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta")
_INDEX_BYTES_A_FILE = 200  # an entry has about 100 bytes, and git checks two files while Python checks one
_GIT_TIMEOUT = 3.0
_ALWAYS = 0  # stored in place of an output's time where the file will still change after this check


class _TooLarge(Exception):
    pass


def tree_state(summary: Summary, state: Path, most_files: int) -> str | None:
    """None if it cannot be told: the tree has more than `most_files`, or source was edited while the run went on."""
    root = state.parent
    try:
        changed = _git_changes(root, most_files) if summary.commit else None
        paths = list(_walk(root, most_files)) if changed is None else changed
    except _TooLarge:
        return None
    record = state / "history-outputs"
    known = _read_outputs(record)
    reports = (path for step in summary.steps for path in (step.settings.json, step.settings.junitxml) if path)
    outputs = dict.fromkeys(map(os.path.abspath, reports), _ALWAYS)
    streams = set(_redirected_streams())
    edits = []
    for path in paths:
        try:
            status = os.lstat(path)
        except OSError:
            edits.append(f"{path} gone")
            continue
        changed_at = max(status.st_ctime_ns, status.st_mtime_ns)  # on Windows, ctime is when the file was created
        written_in_run = changed_at >= summary.started * 1e9
        if path.endswith(_SOURCE):
            if written_in_run:
                return None
        elif path in outputs or known.get(path) == _ALWAYS or (status.st_dev, status.st_ino) in streams:
            outputs[path] = _ALWAYS
            continue
        elif written_in_run or known.get(path) == changed_at:
            outputs[path] = changed_at
            continue
        edits.append(f"{path} {changed_at} {status.st_size}")
    if outputs != known:
        write_whole(record, msgspec.msgpack.encode({os.fsencode(path): time for path, time in outputs.items()}))
    if changed is not None and not edits:
        return summary.commit
    listing = os.fsencode("\0".join(sorted(edits)))
    return f"{summary.commit or ''}+{zlib.crc32(listing):08x}{zlib.adler32(listing):08x}"


def _read_outputs(record: Path) -> dict[str, int]:
    try:
        found = msgspec.msgpack.decode(record.read_bytes(), type=dict[bytes, int])
    except (OSError, msgspec.DecodeError):
        return {}
    return {os.fsdecode(path): time for path, time in found.items()}


def _redirected_streams() -> Iterator[tuple[int, int]]:
    """The identity of the files that stdout and stderr go to, as in `proctor run > out.txt`."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            status = os.fstat(descriptor)
            yield status.st_dev, status.st_ino


def _walk(root: Path, most_files: int) -> Iterator[str]:
    folders = [str(root)]
    while folders:
        folder, entries = folders.pop(), []
        with contextlib.suppress(OSError), os.scandir(folder) as listing:
            for entry in listing:
                entries.append(entry)
                if len(entries) > most_files:
                    raise _TooLarge
        most_files -= len(entries)
        if folder != str(root) and any(entry.name in _TOOL_FOLDER_MARKERS for entry in entries):
            continue
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield entry.path
            elif not entry.name.startswith(".") and entry.name not in _NOT_THE_PROJECT:
                folders.append(entry.path)


def _git_changes(root: Path, most_files: int) -> list[str] | None:
    """The files that differ from HEAD, or None if git cannot say."""
    import subprocess

    top = next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), None)
    if top is None:
        return None
    with contextlib.suppress(OSError):
        if os.path.getsize(top / ".git/index") > most_files * _INDEX_BYTES_A_FILE:
            raise _TooLarge
    git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=", "-C", str(top)]
    try:
        status = subprocess.run(
            [*git, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_TIMEOUT,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise _TooLarge from None
    except (OSError, subprocess.CalledProcessError):
        return None
    paths: list[str] = []
    for entry in os.fsdecode(status.stdout).split("\0")[:-1]:
        path = os.path.normpath(os.path.join(top, entry[3:]))
        if entry.startswith("??") and _is_no_input(Path(path), root):
            continue
        # A submodule is listed as a folder, whose own time does not tell of edits within it.
        paths += _walk(Path(path), most_files) if os.path.isdir(path) and not os.path.islink(path) else [path]
    if len(paths) > most_files:
        raise _TooLarge
    return paths


def _is_no_input(untracked: Path, root: Path) -> bool:
    """Downloads, notes and reports collect in a project's top folder; a test's new data file lies deeper."""
    return "__pycache__" in untracked.parts or (untracked.parent == root and untracked.suffix not in _SOURCE)
