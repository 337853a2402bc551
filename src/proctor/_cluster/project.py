"""The project as an archive: all its files but those that git ignores."""

import gzip
import hashlib
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from proctor._cluster.messages import Setup
from proctor._model.errors import UsageError
from proctor._model.units import show_size
from proctor._store.runs import project_root

LARGEST_PROJECT = 2**30  # bytes; it is held in memory by the client, the scheduler and a worker

# Runs write these, so where nothing ignores them they would make every run's project a new one.
_RUN_OUTPUTS = ("__pycache__/", ".proctor/", ".pytest_cache/", ".coverage")
_FILE_TIME = 946_684_800  # any fixed time that a zip file can hold, for tests that make one


class Project:
    """Raises UsageError if it cannot be packed."""

    def __init__(self) -> None:
        self.root = project_root()
        if Path.home().resolve().is_relative_to(self.root):
            raise UsageError(f"--cluster would send all of {self.root}; run it in the project's own folder")
        files = sorted(set(_files_in(self.root)))
        _check_size(self.root, files)
        self._tar = _pack(self.root, files)
        self.key = hashlib.sha256(self._tar).hexdigest()
        cwd = Path.cwd().relative_to(self.root).parts
        self.setup = Setup(str(self.root), self.root.name or "project", cwd, _import_path(self.root, files))

    @cached_property
    def archive(self) -> bytes:
        return gzip.compress(self._tar, compresslevel=1)


def unpack(archive: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    with tarfile.open(archive) as tar:
        tar.extraction_filter = lambda member, path: member  # a link may lead anywhere, as it does in the project
        tar.extractall(folder)


def _files_in(folder: Path) -> Iterator[Path]:
    for name in _listed_by_git(folder):
        path = folder / name
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and (name.endswith("/") or os.path.lexists(path / ".git")):  # a repository within
            yield from _files_in(path)


def _listed_by_git(folder: Path) -> list[str]:
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing += (f"--exclude={pattern}" for pattern in _RUN_OUTPUTS)
    done = _git(folder, *listing)
    # With no repository, or within one that ignores the whole folder, an empty one reads the .gitignore files.
    if b"not a git repository" in done.stderr or not (done.returncode or done.stdout):
        with tempfile.TemporaryDirectory(prefix="proctor-") as empty:
            _git(folder, "init", "--quiet", "--bare", "--template=", empty)
            done = _git(folder, f"--git-dir={empty}", "--work-tree=.", *listing)
    if done.returncode:
        complaint = os.fsdecode(done.stderr).strip().partition("\n")[0]
        raise UsageError(f"--cluster: git cannot say which files of {folder} it ignores: {complaint}")
    return os.fsdecode(done.stdout).split("\0")[:-1]


def _git(folder: Path, *args: str) -> "subprocess.CompletedProcess[bytes]":
    try:
        env = {**os.environ, "LC_ALL": "C"}
        return subprocess.run(["git", *args], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        raise UsageError("--cluster needs git, to tell which files are ignored and must not be sent") from None


def _check_size(root: Path, files: list[Path]) -> None:
    sizes: Counter[str] = Counter()
    for path in files:
        sizes[path.relative_to(root).parts[0]] += path.lstat().st_size
    if sizes.total() > LARGEST_PROJECT:
        largest = ", ".join(f"{name} ({show_size(size)})" for name, size in sizes.most_common(3))
        raise UsageError(
            f"--cluster sends at most {show_size(LARGEST_PROJECT)}, and {root} holds {show_size(sizes.total())} that"
            f" git does not ignore; the largest parts are {largest}"
        )


def _pack(root: Path, files: list[Path]) -> bytes:
    """Owners and times are left out, so that the same content gives the same bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for path in files:
            entry = tarfile.TarInfo(path.relative_to(root).as_posix())
            entry.mtime = _FILE_TIME
            try:
                if path.is_symlink():
                    entry.type, entry.linkname = tarfile.SYMTYPE, _link_target(path, root)
                    tar.addfile(entry)
                else:
                    content = path.read_bytes()
                    entry.size, entry.mode = len(content), path.stat().st_mode & 0o777
                    tar.addfile(entry, io.BytesIO(content))
            except OSError as error:
                raise UsageError(f"--cluster: cannot read {path}: {error.strerror}") from None
    return buffer.getvalue()


def _link_target(link: Path, root: Path) -> str:
    """A link into the project must lead into the copy."""
    target = link.readlink()
    return os.path.relpath(target, link.parent) if target.is_relative_to(root) else str(target)


def _import_path(root: Path, files: list[Path]) -> list[str]:
    """Where an editable install or PYTHONPATH points into the project. A host's own checkout could be stale."""
    entries = sys.path[0 if getattr(sys.flags, "safe_path", False) else 1 :]  # the first is the script's folder
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools maps each package to its folder instead
            entries += map(os.path.dirname, getattr(module, "MAPPING", {}).values())
    folders = {folder for parent in {path.parent for path in files} for folder in (parent, *parent.parents)}
    paths = dict.fromkeys(Path(entry).resolve() for entry in entries)
    return [path.relative_to(root).as_posix() for path in paths if path in folders and path.is_relative_to(root)]
