"""Keeps the project's files as they were, so that each experiment starts from the same ones."""

import contextlib
import os
import shutil
import stat
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from proctor._agent.experiments import files
from proctor._model.text import plural
from proctor._model.units import show_size
from proctor._os.files import is_open_elsewhere, remove_tree
from proctor._store.runs import state_directory

Changes = dict[str, files.Stamp | None]  # how each path was found, with None for one that was gone

_MOST_COPIED = 500 << 20  # bytes. The smallest files are copied first.


class ProjectFiles:
    """The user may be at work in the project meanwhile, so only what the tests changed is put back.

    What child processes and native code write is not seen. Such a change is set aside, and is in doubt until `settle`
    is told whether the same run makes it again.
    """

    def __init__(self, root: str, backup: str) -> None:
        self._root, self._backup = root, backup
        self._set_aside = str(state_directory() / "set-aside" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
        self._in_doubt: Changes = {}
        self._unseen_writes: set[str] = set()  # paths that the tests change without being seen to
        self._unseen_folders: set[str] = set()  # where they make files whose names differ each time
        self._kept_aside: set[str] = set()
        self._not_put_back: set[str] = set()
        self._users: set[str] = set()
        self._too_many = ""
        try:
            self._stamps = files.scan(root)
        except OverflowError as error:
            self._stamps, self._too_many = {}, str(error)
        room = _MOST_COPIED
        for path in sorted(self._stamps, key=lambda path: self._stamps[path].size):
            if (room := room - self._stamps[path].size) >= 0:
                self._back_up(path)

    def _back_up(self, path: str) -> None:
        if stat.S_IFMT(self._stamps[path].mode) in (stat.S_IFREG, stat.S_IFLNK):
            copy = os.path.join(self._backup, path)
            try:
                files.copy_file(os.path.join(self._root, path), copy)
            except OSError:  # on a full disk, half a copy must not be taken for the file
                with contextlib.suppress(OSError):
                    os.unlink(copy)

    @property
    def has_unseen_writes(self) -> bool:
        return bool(self._unseen_writes)

    def agent_options(self) -> dict[str, Any]:
        """For `_agent.experiments.state`, which puts single files back in the middle of a run."""
        return {"backup": "" if self._too_many else self._backup, "unseen_writes": sorted(self._unseen_writes)}

    def put_back(self, notes: Mapping[str, Collection[str]]) -> None:
        """After a run, whose processes have all ended. `notes` say what its tests were seen to do."""
        if self._too_many:
            return
        now = files.scan(self._root, bounded=False)
        for path, change in files.differences(self._stamps, now).items():
            author = files.author(path, change, notes)
            if author == "unsure" and is_open_elsewhere(os.path.join(self._root, path)):  # such as `| tee why.log`
                self._users.add(path)
            is_users = author == "user" or (author == "unsure" and path in self._users)
            if is_users or not self._restore(path, now.get(path), is_seen=author == "tests"):
                self._accept(path, now.get(path))

    def _restore(self, path: str, now: files.Stamp | None, is_seen: bool) -> bool:
        try:
            if not is_seen and now and not stat.S_ISDIR(now.mode):
                state_directory(create=True)
                files.copy_file(os.path.join(self._root, path), os.path.join(self._set_aside, path))
                self._kept_aside.add(path)
            files.put_back(self._root, path, self._stamps.get(path), self._backup)
        except OSError:
            self._not_put_back.add(path)
            return False
        if not is_seen and path not in self._unseen_writes and self._folder_of_new(path) not in self._unseen_folders:
            self._in_doubt[path] = now
        return True

    def _folder_of_new(self, path: str) -> str | None:
        """For a path that was not there at the start, the nearest folder that was."""
        if path in self._stamps:
            return None
        while path and path not in self._stamps:
            path = os.path.dirname(path)
        return path

    def take_doubts(self) -> Changes:
        doubts, self._in_doubt = self._in_doubt, {}
        return doubts

    def settle(self, first: Changes, again: Changes) -> None:
        """What two equal runs both changed is the tests' doing. Any other change was the user's, who gets it back."""
        self._unseen_writes |= first.keys() & again.keys()
        once = {path: stamp for path, stamp in (first | again).items() if path not in self._unseen_writes}
        folders = [{self._folder_of_new(path) for path in changes if path in once} for changes in (first, again)]
        self._unseen_folders |= {folder for folder in folders[0] & folders[1] if folder is not None}
        users = [path for path in once if self._folder_of_new(path) not in self._unseen_folders]
        for path in sorted(users, reverse=True):
            with contextlib.suppress(OSError):
                files.put_back(self._root, path, once[path], self._set_aside)
                self._kept_aside.discard(path)
                self._users.add(path)
                self._accept(path, once[path])

    def _accept(self, path: str, stamp: files.Stamp | None) -> None:
        if stamp is None:
            self._stamps.pop(path, None)
        else:
            self._stamps[path] = stamp
            if stamp.size <= _MOST_COPIED:
                self._back_up(path)

    def possible_leftovers(self, paths: Collection[str]) -> list[str]:
        """Those that may be hidden. What git tracks, and a folder with source files, no earlier run has left."""
        if not paths:
            return []
        tracked = b""
        with contextlib.suppress(OSError):
            git = ["git", "--literal-pathspecs", "ls-files", "-z", "--", *paths]
            tracked = subprocess.run(git, cwd=self._root, stdin=subprocess.DEVNULL, capture_output=True).stdout
        files_in_git = [PurePath(os.fsdecode(each)) for each in tracked.split(b"\0") if each]
        in_git = {str(each) for file in files_in_git for each in (file, *file.parents)}
        untracked = (path for path in paths if path in self._stamps and path not in in_git)
        return [path for path in untracked if not any(Path(self._root, path).rglob("*.py"))]

    @contextlib.contextmanager
    def hiding(self, paths: Collection[str], notes: Mapping[str, Collection[str]]) -> Iterator[None]:
        """For one run, and puts the files back after it. `notes` is read only then.

        They are moved into `.proctor`, so that even a proctor that is killed loses none.
        """
        moved: dict[str, str] = {}
        stamps = self._stamps
        try:
            for path in sorted(paths):
                full = os.path.join(self._root, path)
                with contextlib.suppress(OSError):
                    folder = tempfile.mkdtemp(prefix="hidden-", dir=state_directory(create=True))
                    moved[full] = os.path.join(folder, os.path.basename(path))
                    shutil.move(full, moved[full])
            if moved and not self._too_many:
                self._stamps = files.scan(self._root, bounded=False)
            yield
        finally:
            self.put_back(notes)
            self._stamps = stamps
            for full, place in reversed(moved.items()):
                if os.path.lexists(place):
                    self._make_room(full)
                    shutil.move(place, full)
                shutil.rmtree(os.path.dirname(place))

    def _make_room(self, full: str) -> None:
        """The tests' files are gone by now, so what is in a hidden file's place may be the user's."""
        if not Path(full).is_relative_to(self._root):  # only what an experiment made is hidden outside the project
            remove_tree(full)
            Path(full).unlink(missing_ok=True)
        elif os.path.lexists(full):
            path = os.path.relpath(full, self._root)
            os.makedirs(os.path.dirname(aside := os.path.join(self._set_aside, path)), exist_ok=True)
            remove_tree(aside)
            os.replace(full, aside)
            self._kept_aside.add(path)

    def close(self) -> None:
        if not self._kept_aside:
            remove_tree(self._set_aside)

    def remarks(self) -> Iterator[str]:
        if self._too_many:
            yield f"Files that the tests left were not removed between experiments: {self._too_many}."
        if self._kept_aside:
            yield (
                f"These changed during an experiment and were put back, as the likely work of a test's child process:"
                f" {_some(self._kept_aside)}. Their changed versions are in {os.path.relpath(self._set_aside)}."
            )
        if self._not_put_back:
            yield (
                f"These changed during an experiment and could not be put back (copies are kept of up to"
                f" {show_size(_MOST_COPIED)} of files): {_some(self._not_put_back)}."
            )


def _some(paths: Collection[str]) -> str:
    first = sorted(paths)[:5]
    return ", ".join(first) + (f" and {plural(len(paths) - 5, 'other')}" if len(paths) > 5 else "")
