"""Notes what the tests do, so that the supervisor can put their files back and try the likely causes first.

| topic | values |
|---|---|
| wrote, moved | the project's files that were written or removed; its folders that were renamed or removed whole |
| opened | the project's files and folders that a test opened, listed or made |
| elsewhere | the same for paths in the home or temporary directory |
| variable, port | the variables that the user's code read, and the fixed ports that it bound |
| used | "child", "files", "listing", "random", "threads" |
"""

from __future__ import annotations

import contextlib
import os
import random
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from typing import Any

from .base import Context, Listener, is_users_frame

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_CHILD_EVENTS = ("subprocess.Popen", "os.system", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn")
_THREAD_EVENTS = ("_thread.start_new_thread", "_thread.start_joinable_thread")
_CHANGING_EVENTS = ("os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.utime", "os.truncate", "sqlite3.connect")
_READERS = ("get", "getenv", "__contains__")  # of a variable, in the standard library
_MOST_OPENED = 200


def start(_: object, context: Context) -> Listener:
    return _Activity(context)


class _Activity(Listener):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._in_test = False
        self._random_state = random.getstate
        self._last_random = self._random_state()
        self._paths = os.getcwd, os.path.join, os.path.normpath, os.fsdecode  # before a test can replace them
        self._outside = (os.path.expanduser("~"), tempfile.gettempdir())
        tempfile.tempdir = None  # `gettempdir` remembers its answer, and a conftest may yet set TMPDIR
        self._unique: deque[str] = deque(maxlen=50)  # the latest paths that tempfile chose, which no other run shares
        self._handlers: dict[str, Callable[..., None]] = {
            **dict.fromkeys(_CHILD_EVENTS, lambda *_: context.note("used", "child")),
            **dict.fromkeys(_THREAD_EVENTS, lambda *_: context.note("used", "threads")),
            **dict.fromkeys(_CHANGING_EVENTS, lambda path, *_: self._touch(path, "wrote")),
            **dict.fromkeys(("os.link", "os.symlink"), lambda _, path, *__: self._touch(path, "wrote")),
            **dict.fromkeys(("os.listdir", "os.scandir"), self._list),
            **dict.fromkeys(("tempfile.mkstemp", "tempfile.mkdtemp"), lambda path: self._unique.append(str(path))),
            "open": lambda path, _, flags: self._touch(path, "wrote" if flags & _WRITING else None),
            "os.rename": self._rename,
            "shutil.rmtree": lambda path, *_: self._touch(path, "moved"),
            "socket.bind": self._bind,
        }
        sys.addaudithook(self._audit)
        self._watch_variables()

    def before_test(self, test_id: str) -> None:
        self._in_test = True

    def after_test(self, test_id: str) -> None:
        self._in_test = False
        if self._random_state() != self._last_random or "numpy.random" in sys.modules:
            self._context.note("used", "random")

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if (handler := self._handlers.get(event)) and not (args and args[0] is self._context.notes_file):
            with contextlib.suppress(Exception):  # an error here would become the test's
                handler(*args)

    def _touch(self, path: Any, change: str | None) -> None:
        if isinstance(path, int) or not (change or self._in_test):
            return
        getcwd, join, normpath, fsdecode = self._paths
        full = normpath(join(getcwd(), fsdecode(path)))
        if "__pycache__" in full:
            return
        context, relative = self._context, self._context.in_project(full)
        if change and relative:
            context.note(change, relative)
        if not self._in_test or full in self._outside or full.startswith(tuple(self._unique)):
            return
        if not relative and "pytest-of-" in full:  # tmp_path
            return
        if change and (relative or full.startswith(self._outside)):
            context.note("used", "files")
        if not full.endswith(".py") and "site-packages" not in full:
            topic = "opened" if relative else "elsewhere" if full.startswith(self._outside) else None
            if topic and len(context.noted[topic]) < _MOST_OPENED:
                context.note(topic, relative or full)

    def _rename(self, source: Any, target: Any, *_: object) -> None:
        self._touch(source, "moved")
        self._touch(target, "moved")

    def _list(self, path: Any) -> None:
        caller = sys._getframe(2).f_globals.get("__name__", "")
        if self._in_test and not caller.startswith(("importlib", "_frozen_importlib", "_pytest", "_proctor")):
            self._context.note("used", "listing")
            self._touch(path or os.curdir, None)

    def _bind(self, _: object, address: Any) -> None:
        if isinstance(address, tuple) and address[1]:
            self._context.note("port", str(int(address[1])))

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

        type(environ).__getitem__ = read  # type: ignore[method-assign, assignment]
