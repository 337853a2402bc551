"""The loop: run, wait for a save or a key, and run again."""

import contextlib
import importlib.util
import os
import signal
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from proctor._engine.engine import Engine
from proctor._engine.run import Run
from proctor._model import events, verdicts
from proctor._model.errors import UsageError
from proctor._model.text import plural
from proctor._os.keyboard import reading_keys
from proctor._plan.request import RunRequest, Task
from proctor._plan.supervise import run_request
from proctor._report.terminal.console import Terminal
from proctor._store.runs import project_root
from proctor._watch.files import ignored_by_git
from proctor._watch.imports import ImportGraph
from proctor._watch.saves import Saves
from proctor._watch.selection import Selection

_POLL = 0.05  # seconds between looks at the keyboard and at signals; a save ends the wait at once
_KEYS = "a runs all, f the failures, q quits"


def watch(read_request: Callable[[], RunRequest]) -> int:
    """`read_request` is called for each run, since the settings may have been saved too."""
    with contextlib.ExitStack() as stack:
        engine = stack.enter_context(Engine())  # first, so that the threads that follow leave signals to it
        loop = stack.enter_context(contextlib.closing(_Loop(read_request)))
        installed, only_failures = _installation_time(), False
        while True:
            loop.run(engine, only_failures)
            key = loop.wait(engine)
            if stop := engine.interrupted:
                return verdicts.INTERRUPTED if stop == signal.SIGINT else 128 + stop
            if key == "q":
                return verdicts.GREEN
            only_failures = key == "f"
            if installed != (installed := _installation_time()):
                engine.discard_templates()


def _installation_time() -> int:
    """It changes when a package is installed or removed, and the libraries in a warm template are then out of date."""
    with contextlib.suppress(OSError):
        return os.stat(sysconfig.get_path("purelib")).st_mtime_ns
    return 0


class _Loop:
    def __init__(self, read_request: Callable[[], RunRequest]) -> None:
        self._read_request = read_request
        self._root = project_root()
        self._terminal = Terminal(sys.stdout)
        self._selection = Selection()
        self._run: Run | None = None
        self._cancelled = False
        self._needed: set[Path] | None = None  # the Python files that the tests import; None until that is known
        self._saves = Saves(self._root, self._is_needed, self._cancel)
        self._sources = self._saves.python_files()
        self._graph = ImportGraph(self._root, self._sources)

    def close(self) -> None:
        self._saves.close()

    def _is_needed(self, path: Path) -> bool:
        """A file that is new in this run may well be one that a test wrote, whatever its name."""
        return path in (self._sources if self._needed is None else self._needed)

    def _cancel(self) -> None:
        self._cancelled = True
        if run := self._run:
            run.cancel()

    def run(self, engine: Engine, only_failures: bool) -> None:
        selection = self._selection
        modules = set() if only_failures else None if selection.everything else set(selection.due)
        partial = self._describe(modules)

        def on_open(run: Run) -> None:
            self._run = run
            if partial:
                run.record(events.Noted(f"this is a partial run: {partial}"))
            if self._cancelled:
                run.cancel()

        self._run, self._cancelled = None, False
        try:
            with self._saves.running():
                self._terminal.print(f"proctor: running {partial or 'all tests'}", "bold")
                summary = run_request(engine, self._request(modules), on_open)
        except UsageError as error:
            self._terminal.print(f"proctor: error: {error}", "red")
        else:
            assert self._run is not None
            if selection.learn(summary, modules, self._run.recorder.real_id) and modules is None:
                self._saves.whole_run_ended()
        self._run = None
        if not self._cancelled and not engine.interrupted:
            self._terminal.print(f"proctor: waiting for a save ({_KEYS})", "dim")

    def _describe(self, modules: set[Path] | None) -> str:
        if modules is None:
            return ""
        parts = [plural(len(self._selection.failures), "earlier failure")] * bool(self._selection.failures)
        parts += [f"{len(modules):,} of {plural(len(self._selection.modules), 'test module')}"] * bool(modules)
        return " and ".join(parts)

    def _request(self, modules: set[Path] | None) -> RunRequest:
        request = self._read_request()
        job = request.tasks[0].job
        preload = tuple(name for name in job.settings.preload if not self._graph.is_own(name))
        settings = replace(job.settings, preload=preload)
        if modules is not None:
            settings = replace(settings, min_ran=min(settings.min_ran, 1), min_ran_per_module=0)
            job = replace(job, modules=sorted(self._selection.modules[path] for path in modules))
        warm = not settings.no_fork
        job = replace(job, settings=settings, first=tuple(self._selection.failures), forked=warm, warm=warm)
        return replace(request, tasks=[Task(job)])

    def wait(self, engine: Engine) -> str:
        """Until there is something to run, or the loop is to end. Returns the key that said so, if it was one."""
        with reading_keys() as next_key:
            if self._selection.modules:  # read the imports now, while nobody waits for them
                self._needed = self._graph.needed(self._selection.modules)
            while not engine.interrupted:
                engine.poll()
                if self._take_in(self._saves.take(_POLL)):
                    return ""
                key = next_key().lower()
                self._selection.everything |= key == "a"
                if key == "f" and not self._selection.failures:
                    self._terminal.print("proctor: no test has failed", "dim")
                elif key in ("a", "f", "q"):
                    return key
        return ""

    def _take_in(self, saved: set[Path]) -> bool:
        """Returns whether there is anything to run."""
        saved -= ignored_by_git(saved - self._selection.modules.keys(), self._root)
        if not saved:
            return False
        if (sources := self._saves.python_files()) != self._sources:
            self._sources, self._graph = sources, ImportGraph(self._root, sources)
        for path in saved:
            self._graph.forget(path)
            _remove_bytecode(path)
        importers = self._graph.importers(saved, self._selection.modules)
        self._selection.add(found if os.path.exists(path) else set() for path, found in importers.items())
        names = sorted(os.path.relpath(path) for path in saved)
        more = f" and {plural(len(names) - 1, 'other file')}" if names[1:] else ""
        self._terminal.print(f"\nproctor: {names[0]}{more} changed", "bold")
        return True


def _remove_bytecode(source: Path) -> None:
    """Python and pytest know a source by its size and its time in whole seconds, and would miss a quick second save."""
    if source.suffix == ".py":
        with contextlib.suppress(OSError):
            for cached in Path(importlib.util.cache_from_source(str(source))).parent.iterdir():
                if cached.name.startswith(f"{source.stem}."):
                    cached.unlink()
