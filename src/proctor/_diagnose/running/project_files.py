"""Keeps the project's files as they were, so that each experiment starts from the same ones."""

import contextlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from proctor._agent.experiments import files
from proctor._model.text import plural
from proctor._model.units import show_size
from proctor._os.files import is_open_elsewhere, remove_tree
from proctor._store.runs import state_directory

_MOST_COPIED = 500 << 20  # bytes. The smallest files are copied first.


class ProjectFiles:
    """The user may be at work in the project meanwhile, so only what the tests changed is put back.

    Where it is not sure that they did, as with what a child process wrote, the changed file is kept aside.
    """

    def __init__(self, root: str, backup: str) -> None:
        self._root, self._backup = root, backup
        self._set_aside = str(state_directory() / "set-aside" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
        self._unsure: set[str] = set()
        self._not_put_back: set[str] = set()
        self._left_alone: set[str] = set()  # they are the user's, whatever happens to them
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
            with contextlib.suppress(OSError):
                files.copy_file(os.path.join(self._root, path), os.path.join(self._backup, path))

    def agent_options(self) -> dict[str, Any]:
        """For `_agent.experiments.state`, which puts single files back in the middle of a run."""
        backup = "" if self._too_many else self._backup
        return {"backup": backup, "set_aside": self._set_aside, "left_alone": sorted(self._left_alone)}

    def put_back(self, notes: Mapping[str, Collection[str]]) -> None:
        """After a run, whose processes have all ended. `notes` say what its tests were seen to do."""
        _remove_made(notes.get("made", ()))
        if self._too_many:
            return
        now = files.scan(self._root, bounded=False)
        for path, change in files.differences(self._stamps, now).items():
            author = files.author(path, change, notes)
            if author == "unsure" and is_open_elsewhere(os.path.join(self._root, path)):  # such as `| tee why.log`
                self._left_alone.add(path)
            if author == "user" or path in self._left_alone or not self._restore(path, author == "unsure", now):
                self._accept(path, now.get(path))

    def _restore(self, path: str, unsure: bool, now: Mapping[str, files.Stamp]) -> bool:
        try:
            if unsure and path in now and stat.S_ISREG(now[path].mode):
                state_directory(create=True)
                self._unsure.add(path)
            files.put_back(self._root, path, self._stamps.get(path), self._backup, self._set_aside if unsure else None)
        except OSError:
            self._not_put_back.add(path)
            return False
        return True

    def _accept(self, path: str, stamp: files.Stamp | None) -> None:
        if stamp is None:
            del self._stamps[path]
        else:
            self._stamps[path] = stamp
            if stamp.size <= _MOST_COPIED and path not in self._left_alone:
                self._back_up(path)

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
                    os.rename(full, moved[full])
            if moved and not self._too_many:
                self._stamps = files.scan(self._root, bounded=False)
            yield
        finally:
            self.put_back(notes)
            self._stamps = stamps
            for full, place in reversed(moved.items()):
                if os.path.lexists(place):
                    remove_tree(full)
                    os.replace(place, full)
                shutil.rmtree(os.path.dirname(place))

    def remarks(self) -> Iterator[str]:
        if self._too_many:
            yield f"Files that the tests left were not removed between experiments: {self._too_many}."
        if self._unsure:
            yield (
                f"These changed during an experiment and were put back, though no test was seen to write them:"
                f" {_some(self._unsure)}. Their changed versions are in {os.path.relpath(self._set_aside)}."
            )
        if self._not_put_back:
            yield (
                f"These changed during an experiment and could not be put back (copies are kept of up to"
                f" {show_size(_MOST_COPIED)} of files): {_some(self._not_put_back)}."
            )


def _remove_made(paths: Iterable[str]) -> None:
    """What tests made under a fixed name in the temporary directory. A folder that holds anything else stays."""
    for path in sorted(paths, reverse=True):
        with contextlib.suppress(OSError):
            (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)


def _some(paths: Collection[str]) -> str:
    first = sorted(paths)[:5]
    return ", ".join(first) + (f" and {plural(len(paths) - 5, 'other')}" if len(paths) > 5 else "")
