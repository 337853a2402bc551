"""Notes what the tests do, so that the supervisor can put their files back and try the likely causes first.

| topic | values |
|---|---|
| wrote, moved | the project's files that were written or removed; its folders that were renamed or removed whole |
| made | what was made under a fixed name in the temporary directory |
| elsewhere | the paths in the home or temporary directory that a test opened, listed or made |
| found | with "lookups": the project's files and folders that a test looked for, and that were there |
| variable, port | the variables that the user's code read, and the fixed ports that it bound |
| used | "child", "listing", "random", "threads" |
| shares | the tests that wrote such files, bound such ports or started a child, and so may disturb another run |
"""

from __future__ import annotations

import contextlib
import os
import random
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from .base import Context, Listener, is_users_frame

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_CHILD_EVENTS = ("subprocess.Popen", "os.system", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn")
_CHANGING_EVENTS = ("os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.utime", "sqlite3.connect")
_READERS = ("get", "getenv", "__contains__")  # of a variable, in the standard library
_MOST_PATHS = 200


def start(mode: str, context: Context) -> Listener:
    return _Activity(context, lookups=mode == "lookups")


class _Activity(Listener):
    def __init__(self, context: Context, lookups: bool) -> None:
        self._context = context
        self._lookups = lookups
        self._test = ""  # the one that is running
        self._random_state = random.getstate
        self._last_random = self._random_state()
        self._paths = os.getcwd, os.path.join, os.path.normpath, os.fsdecode  # before a test can replace them
        self._lstat = os.lstat
        self._new: set[str] = set()  # the project's paths that this process has made
        self._temporary = os.path.join(tempfile.gettempdir(), "")
        self._outside = (os.path.join(os.path.expanduser("~"), ""), self._temporary)
        tempfile.tempdir = None  # `gettempdir` remembers its answer, and a conftest may yet set TMPDIR
        self._unique: deque[str] = deque(maxlen=50)  # the latest paths that tempfile chose, which no other run shares
        self._handlers: dict[str, Callable[..., None]] = {
            **dict.fromkeys(_CHILD_EVENTS, self._start_child),
            **dict.fromkeys(_CHANGING_EVENTS, self._change),
            **dict.fromkeys(("os.link", "os.symlink"), lambda _, path, *__: self._touch(path, "wrote")),
            **dict.fromkeys(("os.listdir", "os.scandir"), self._list),
            **dict.fromkeys(("tempfile.mkstemp", "tempfile.mkdtemp"), lambda path: self._unique.append(str(path))),
            "open": lambda path, _, flags: self._touch(path, "wrote" if flags & _WRITING else None),
            "os.truncate": lambda path, _: self._touch(path, "wrote"),
            "os.rename": self._rename,
            "shutil.rmtree": lambda path, *_: self._touch(path, "moved"),
            "socket.bind": self._bind,
        }
        sys.addaudithook(self._audit)
        self._watch_variables()
        self._watch_threads()
        if lookups:
            self._watch_lookups()

    def before_test(self, test_id: str) -> None:
        self._test = test_id

    def after_test(self, test_id: str) -> None:
        self._test = ""
        if self._random_state() != self._last_random or "numpy.random" in sys.modules:
            self._context.note("used", "random")

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if (handler := self._handlers.get(event)) and not (args and args[0] is self._context.notes_file):
            with contextlib.suppress(Exception):  # an error here would become the test's
                handler(*args)

    def _touch(self, path: Any, change: str | None) -> None:
        """It is called before the access takes place."""
        if isinstance(path, int) or not (change or self._test):
            return
        getcwd, join, normpath, fsdecode = self._paths
        full = normpath(join(getcwd(), fsdecode(path)))
        if "__pycache__" in full or "site-packages" in full:
            return
        if relative := self._context.in_project(full):
            self._touch_in_project(full, relative, change)
        elif self._test and full.startswith(self._outside) and not full.startswith(tuple(self._unique)):
            self._touch_elsewhere(full, change)

    def _touch_in_project(self, full: str, relative: str, change: str | None) -> None:
        context = self._context
        if self._lookups and self._test and not full.endswith(".py") and self._exists(full):
            if relative not in self._new and len(context.noted["found"]) < _MOST_PATHS:
                context.note("found", relative)
        elif self._lookups and change and not self._exists(full):
            self._new.add(relative)
        if change:
            context.note(change, relative)
            context.note("shares", self._test)

    def _touch_elsewhere(self, full: str, change: str | None) -> None:
        context = self._context
        is_tmp_path = full.startswith(self._temporary + "pytest-of-")
        is_python = full.endswith(".py") or full.startswith((sys.prefix + os.sep, sys.base_prefix + os.sep))
        is_on_the_way = any(
            (each + os.sep).startswith(full + os.sep) for each in (context.root, sys.prefix, sys.base_prefix)
        )
        if is_tmp_path or is_python or is_on_the_way:
            return
        if len(context.noted["elsewhere"]) < _MOST_PATHS:
            context.note("elsewhere", full)
        if change:
            context.note("shares", self._test)
        if change and full.startswith(self._temporary) and not self._exists(full):
            context.note("made", full)

    def _exists(self, path: str) -> bool:
        try:
            self._lstat(path)
        except OSError:
            return False
        return True

    def _change(self, path: Any, *more: object) -> None:
        """The last argument is a folder's descriptor where the path is relative to one, as within `shutil.rmtree`."""
        folder = more[-1] if more else -1
        if folder == -1 or os.path.isabs(path):
            self._touch(path, "wrote")

    def _rename(self, source: Any, target: Any, *_: object) -> None:
        self._touch(source, "moved")
        self._touch(target, "moved")

    def _list(self, path: Any) -> None:
        caller = sys._getframe(2).f_globals.get("__name__", "")
        if self._test and not caller.startswith(("importlib", "_frozen_importlib", "_pytest", "_proctor")):
            self._context.note("used", "listing")
            self._touch(path or os.curdir, None)

    def _bind(self, _: object, address: Any) -> None:
        if isinstance(address, tuple) and address[1]:
            self._context.note("port", str(int(address[1])))
            self._context.note("shares", self._test)

    def _start_child(self, *_: object) -> None:
        self._context.note("used", "child")
        self._context.note("shares", self._test)

    def _watch_threads(self) -> None:
        """Not every Python raises an audit event for a new thread."""
        real_start = threading.Thread.start

        def start(thread: threading.Thread) -> None:
            __tracebackhide__ = True
            self._context.note("used", "threads")
            real_start(thread)

        type.__setattr__(threading.Thread, "start", start)

    def _watch_lookups(self) -> None:
        """`os.path.exists` and its like raise no audit event. Only a run whose verdict does not count is so changed."""

        def watched(real: Callable[..., Any]) -> Callable[..., Any]:
            def call(path: Any, *args: Any, **options: Any) -> Any:
                with contextlib.suppress(Exception):
                    self._touch(path, None)
                return real(path, *args, **options)

            return call

        os.stat, os.lstat = watched(os.stat), watched(os.lstat)

    def _watch_variables(self) -> None:
        environ, context = os.environ, self._context
        real_read = type(environ).__getitem__

        def read(self: Any, name: Any) -> Any:
            __tracebackhide__ = True
            frame: Any = sys._getframe(1)
            while frame.f_back and frame.f_code.co_name in _READERS and not is_users_frame(frame):
                frame = frame.f_back
            if self is environ and type(name) is str and is_users_frame(frame):
                context.note("variable", name)
            return real_read(self, name)

        type.__setattr__(type(environ), "__getitem__", read)
