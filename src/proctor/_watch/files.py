"""The project's files, and the operating system's news of changes to them."""

import contextlib
import os
import queue
import re
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch
from watchdog.observers.polling import PollingObserver

_IGNORED_FOLDER = re.compile(r"\..*|__pycache__|node_modules|site-packages|htmlcov|.*\.egg-info")
_IGNORED_FILE = re.compile(r"\.coverage(\..*)?|\.DS_Store|\.#.*|#.*#|.*(~|___|\.(py[co]|sw[a-p]|tmp|bak|log))|4913")
_BUILT_OR_SECRET = (".py", ".so", ".pyd", ".env")  # these matter to the tests even where git ignores them
_EVENTS = [events.FileCreatedEvent, events.FileModifiedEvent, events.FileDeletedEvent, events.FileMovedEvent]
_FOLDER_EVENTS = [events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent]
_MOST_WATCHES = 24  # each takes two threads, and Linux allows a user 128


def _is_ignored_folder(path: Path) -> bool:
    is_environment = os.path.exists(path / "pyvenv.cfg") or os.path.exists(path / "conda-meta")
    return is_environment or _IGNORED_FOLDER.fullmatch(path.name) is not None


def project_files(top: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(top):
        inner[:] = [name for name in inner if not _is_ignored_folder(Path(folder, name))]
        yield from (Path(folder, name) for name in names if not _IGNORED_FILE.fullmatch(name))


def ignored_by_git(paths: Collection[Path], root: Path) -> set[Path]:
    if names := [os.fsencode(path) for path in paths if not path.name.endswith(_BUILT_OR_SECRET)]:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            argv = ["git", "check-ignore", "-z", "--stdin"]
            done = subprocess.run(argv, cwd=root, input=b"\0".join(names), capture_output=True, timeout=10)
            return {Path(os.fsdecode(name)) for name in done.stdout.split(b"\0") if name}
    return set()


class FileEvents(events.FileSystemEventHandler):
    """Puts on a queue each file or folder that may have changed."""

    def __init__(self, root: Path) -> None:
        self.paths: queue.SimpleQueue[Path] = queue.SimpleQueue()
        self._root = root
        folders = [path for path in root.iterdir() if os.path.isdir(path) and not _is_ignored_folder(path)]
        # Watching the top folders one by one leaves out a virtual environment's thousands.
        self._one_by_one = len(folders) <= _MOST_WATCHES
        try:
            self._start(Observer(), folders)
        except OSError:  # the system's limit on watches is used up
            self.close()
            self._start(PollingObserver(), folders)

    def _start(self, observer: BaseObserver, folders: list[Path]) -> None:
        self._observer = observer
        self._watches: dict[Path, ObservedWatch] = {}
        observer.start()
        self._watch(self._root, recursive=not self._one_by_one)
        for folder in folders if self._one_by_one else ():
            self._watch(folder, recursive=True)

    def _watch(self, folder: Path, recursive: bool) -> None:
        watch = self._observer.schedule(self, str(folder), recursive=recursive, event_filter=_EVENTS + _FOLDER_EVENTS)
        self._watches[folder] = watch

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in (Path(os.fsdecode(name)) for name in (event.src_path, event.dest_path) if name):
            if not path.is_relative_to(self._root) or _IGNORED_FILE.fullmatch(path.name):
                continue
            folders = [path] * event.is_directory + list(path.parents[: len(path.parts) - len(self._root.parts) - 1])
            if any(map(_is_ignored_folder, folders)):
                continue
            if event.is_directory and self._one_by_one and path.parent == self._root:
                self._watch_anew(path)
            self.paths.put(path)

    def _watch_anew(self, folder: Path) -> None:
        """A top folder has come or gone, as when git switches branches."""
        with contextlib.suppress(KeyError):
            self._observer.unschedule(self._watches.pop(folder))
        with contextlib.suppress(OSError):
            self._watch(folder, recursive=True)
