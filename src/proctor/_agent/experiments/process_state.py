"""The state that no module's global leads to: the environment, imports, and the settings of the process."""

from __future__ import annotations

import codecs
import contextlib
import decimal
import functools
import gc
import locale
import os
import random
import signal
import socket
import sys
import time
from collections.abc import Iterator
from typing import Any

from .base import is_runner_module
from .places import ABSENT, Accessors, Change, Place, Reading, Setting

_SIGNALS = ("SIGINT", "SIGTERM", "SIGALRM", "SIGCHLD", "SIGPIPE", "SIGHUP")
LIKELY, UNLIKELY = 0, 400  # ranks


def process_places(error_handlers: ErrorHandlerNames) -> Iterator[Place]:
    yield Variables("os.environ", os.environ, "variable", LIKELY)
    yield Imports("sys.modules", sys.modules, "import", UNLIKELY)
    yield ErrorHandlers("codecs.lookup_error", error_handlers, "process", LIKELY)
    yield Setting("the working directory", Accessors(_working_directory, os.chdir), "directory", LIKELY)
    yield Setting("the state of random", Accessors(random.getstate, random.setstate), "random", LIKELY + 50)
    settings = {
        "the umask": Accessors(_umask, os.umask),
        "the locale": _with_argument(locale.setlocale, locale.setlocale, locale.LC_ALL),
        "sys.getrecursionlimit()": Accessors(sys.getrecursionlimit, sys.setrecursionlimit),
        "sys.getswitchinterval()": Accessors(sys.getswitchinterval, sys.setswitchinterval),
        "socket.getdefaulttimeout()": Accessors(socket.getdefaulttimeout, socket.setdefaulttimeout),
        "gc.isenabled()": Accessors(gc.isenabled, lambda on: gc.enable() if on else gc.disable()),
    }
    for name in ("prec", "rounding"):
        settings[f"decimal.getcontext().{name}"] = _decimal_setting(name)
    for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
        settings[f"the handler of {number.name}"] = _with_argument(signal.getsignal, signal.signal, number)
    for name, accessors in settings.items():
        yield Setting(name, accessors, "process", LIKELY)


def numpy_place(numpy_random: Any) -> Place:
    get, put = numpy_random.get_state, numpy_random.set_state
    accessors = Accessors(
        lambda: tuple(tuple(each.tolist()) if hasattr(each, "tolist") else each for each in get()), put
    )
    return Setting("the state of numpy.random", accessors, "random", LIKELY + 50)


def _with_argument(get: Any, put: Any, argument: object) -> Accessors:
    return Accessors(functools.partial(get, argument), functools.partial(put, argument))


def _decimal_setting(name: str) -> Accessors:
    return Accessors(lambda: getattr(decimal.getcontext(), name), lambda v: setattr(decimal.getcontext(), name, v))


def _working_directory(getcwd: Any = os.getcwd) -> str:
    try:
        return str(getcwd())
    except OSError:
        return "(removed)"


def _umask(umask: Any = os.umask) -> int:
    mask: int = umask(0o077)
    umask(mask)
    return mask


class Variables(Place):
    __slots__ = ()

    def read(self) -> Reading:
        variables = self.target.copy()
        return list(variables), list(variables.values())

    def name_of(self, key: Any) -> str:
        return f"{self.name}[{key!r}]"

    def ignores(self, key: Any) -> bool:
        return bool(key == "PYTEST_CURRENT_TEST")

    def restore(self, key: Any, value: Any) -> None:
        if value is ABSENT:
            del self.target[key]
        else:
            self.target[key] = value
        if key == "TZ" and hasattr(time, "tzset"):
            time.tzset()


class Imports(Place):
    """A new package and its submodules are one change."""

    __slots__ = ()

    def read(self) -> Reading:
        modules = self.target.copy()
        return list(modules), list(modules.values())

    def ignores(self, key: Any) -> bool:
        return type(key) is not str or is_runner_module(key)

    def changes(self, old: Reading, new: Reading) -> Iterator[Change]:
        found = list(super().changes(old, new))
        added = {each.key for each in found if each.before is ABSENT}
        for change in found:
            name = change.key
            while change.before is ABSENT and name.rpartition(".")[0] in added:
                name = name.rpartition(".")[0]
            yield change._replace(name=f"{self.name}[{name!r}]")

    def restore(self, key: Any, value: Any) -> None:
        if value is not ABSENT:
            self.target[key] = value
            return
        module = self.target.pop(key)
        package, _, name = key.rpartition(".")
        if package in self.target and vars(self.target[package]).get(name) is module:
            delattr(self.target[package], name)


class ErrorHandlerNames(set[str]):
    """Python cannot list the codecs' error handlers, so their names are noted as they are registered."""

    def __init__(self) -> None:
        self.register = codecs.register_error

        def register_error(name: str, handler: Any) -> None:
            self.register(name, handler)
            self.add(name)

        vars(codecs)["register_error"] = register_error


class ErrorHandlers(Place):
    __slots__ = ()

    def read(self) -> Reading:
        handlers = {}
        for name in self.target:
            with contextlib.suppress(LookupError):
                handlers[name] = codecs.lookup_error(name)
        return list(handlers), list(handlers.values())

    def name_of(self, key: Any) -> str:
        return f"{self.name}({key!r})"

    def restore(self, key: Any, value: Any) -> None:
        """A handler cannot be removed, but it can fail as the lookup of a missing one does."""

        def missing(error: UnicodeError) -> Any:
            raise LookupError(f"unknown error handler name {key!r}")

        self.target.register(key, missing if value is ABSENT else value)
