"""What the modules of an experiment share."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import FrameType, ModuleType
from typing import Any


class Listener:
    """What a module's `start` returns if it has something to do around each test."""

    def before_test(self, test_id: str) -> None:
        pass

    def after_test(self, test_id: str) -> None:
        pass

    def pytest_plugins(self) -> list[object]:
        return []


class Context:
    def __init__(self, spec: dict[str, Any], runner: str) -> None:
        self.runner = runner
        self.root = os.path.abspath(spec.get("root", os.curdir))  # of the project
        self.notes_file: str = spec.get("notes", "")
        self.noted: defaultdict[str, set[str]] = defaultdict(set)
        self._root_prefix = os.path.join(self.root, "")
        # Tests replace these with mocks, and pyfakefs replaces them in every module.
        self._calls = json.dumps, os.open, os.write, os.close
        self._flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT

    def send(self, topic: str, value: object) -> None:
        """Append a line to the file that the supervisor reads afterwards. It is there even if the process then dies."""
        dumps, open_file, write, close = self._calls
        with contextlib.suppress(OSError):  # the test may have used up the descriptors
            descriptor = open_file(self.notes_file, self._flags, 0o600)
            try:
                write(descriptor, dumps([topic, value]).encode() + b"\n")
            finally:
                close(descriptor)

    def note(self, topic: str, value: str) -> None:
        """Send a value unless it has been sent before."""
        if value not in self.noted[topic]:
            self.noted[topic].add(value)
            self.send(topic, value)

    def in_project(self, path: str) -> str | None:
        """An absolute path relative to the project, or None if it lies outside or in an installed package."""
        inside = path.startswith(self._root_prefix) and "site-packages" not in path
        return path[len(self._root_prefix) :] if inside else None


def is_runner_module(name: object) -> bool:
    """Whether a module belongs to pytest or to proctor, rather than to what is being tested."""
    top = name.partition(".")[0] if type(name) is str else ""
    return top in ("_pytest", "pytest", "pluggy", "py", "xdist", "proctor", "__main__") or top.startswith("_proctor")


def is_users_frame(frame: FrameType) -> bool:
    name = frame.f_globals.get("__name__")
    return not is_runner_module(name) and str(name).partition(".")[0] not in sys.stdlib_module_names


AroundImport = Callable[[str], contextlib.AbstractContextManager[object]]


class ImportWatcher:
    """Runs the code of each wanted source module inside `around(name)`."""

    def __init__(self, wanted: Callable[[str], bool], around: AroundImport) -> None:
        self._wanted, self._around = wanted, around
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not self._wanted(name) or self not in sys.meta_path:
            return None
        later = (each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is not None and isinstance(loader := spec.loader, SourceFileLoader):  # each module has its own
            execute = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                vars(loader).pop("exec_module", None)
                with self._around(name):
                    execute(module)

            vars(loader)["exec_module"] = exec_module
        return spec
