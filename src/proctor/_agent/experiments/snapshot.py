"""Walks from modules and fixtures to all the state that they hold, and remembers it."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import logging
import random
import sys
import threading
import types
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .base import Context, is_runner_module
from .places import (
    ABSENT,
    SEQUENCES,
    Accessors,
    Attributes,
    Change,
    ClassAttributes,
    Contents,
    Entries,
    Place,
    Setting,
    Slots,
    class_field,
    is_plain,
)
from .process_state import numpy_place

# Ranks. Each step away from a module adds one, up to the depth at which the walk stops.
PROJECT, INSTALLED, STANDARD = 0, 100, 200
_DEPTHS = {PROJECT: 12, INSTALLED: 6, STANDARD: 4}
_MOST_OBJECTS = 150_000  # in one walk
_LARGEST_CONTAINER = 2_000  # a larger one is remembered, but its items are not looked into

# Caches that change in every test and decide nothing.
_CACHE_MODULES = ("linecache", "importlib", "_frozen_importlib", "typing", "re", "fnmatch", "encodings", "inspect")
_IGNORED = frozenset(
    {"sys.modules", "sys.path_importer_cache", "os.environ", "os.environb", "random._inst", "threading._dangling"}
    | {f"sys.last_{name}" for name in ("type", "value", "traceback", "exc")}
    | {"logging._handlers", "logging._handlerList", "unittest.signals._results"}
)
# pytest swaps these around each test.
_IGNORED_UNDER_PYTEST = frozenset(
    {f"sys.{name}" for name in ("stdin", "stdout", "stderr", "unraisablehook")}
    | {f"warnings.{name}" for name in ("filters", "showwarning", "_showwarnmsg_impl", "_filters_version")}
    | {"threading.excepthook"}
)
_OPAQUE = (
    *(types.ModuleType, types.FrameType, types.CodeType, types.TracebackType, types.GeneratorType),
    *(types.BuiltinFunctionType, types.GetSetDescriptorType, types.MemberDescriptorType, types.WrapperDescriptorType),
    *(types.MethodDescriptorType, weakref.ref, weakref.WeakSet, threading.Thread, str, bytes, int, float),
)
_CACHED_FUNCTION = type(functools.cache(len))
_CELL_CONTENTS = types.CellType.__dict__["cell_contents"]
_DEFAULTS = {name: types.FunctionType.__dict__[name] for name in ("__defaults__", "__kwdefaults__")}


class _Found(NamedTuple):
    value: Any
    name: str
    kind: str
    rank: int


class _Layout(NamedTuple):
    """Where a type's instances keep their attributes."""

    dictionary: Any
    slots: dict[str, Any]


class Snapshot:
    def __init__(self, context: Context) -> None:
        self.places: list[Place] = []
        self.complete = True
        self._context = context
        self._ignored = _IGNORED | (_IGNORED_UNDER_PYTEST if context.runner == "pytest" else frozenset())
        self._seen: dict[int, object] = {}  # it keeps them alive, so that no id is used twice
        self._layouts: dict[int, _Layout | None] = {}

    def add_modules(self, names: Iterable[str]) -> None:
        """The project's come first, so that what they share with others is known by its name in the project."""
        roots = []
        for name in names:
            module = sys.modules.get(name)
            if issubclass(type(module), types.ModuleType) and not is_runner_module(name):
                attributes = class_field(types.ModuleType, "__dict__")["__dict__"].__get__(module)
                if self._is_new(attributes):
                    roots.append(Attributes(name, attributes, "global", self._rank_of(name, attributes)))
                if name == "numpy.random" and "get_state" in attributes:
                    self.places.append(numpy_place(module))
        self.places += roots
        for rank in _DEPTHS:
            kept = (each for each in roots if each.rank == rank and each.name.partition(".")[0] not in _CACHE_MODULES)
            self._walk(found for root in kept for found in self._held_by(root))

    def add_value(self, value: object, name: str, kind: str) -> None:
        self._walk([_Found(value, name, kind, PROJECT)])

    def accept(self, place: Place) -> None:
        """Take what a place now holds for its original state."""
        place.remember()
        self._walk(self._held_by(place))

    def changes(self) -> list[Change]:
        found: list[Change] = []
        for place in self.places:
            with contextlib.suppress(Exception):  # a thread may be changing it, or a getter may have been mocked
                found += filter(self._matters, place.changes(place.remembered, place.read()))
        return found

    def _matters(self, change: Change) -> bool:
        if change.name in self._ignored or (change.place.kind == "logging" and "._cache" in change.name):
            return False
        if type(change.place) is Contents:  # pytest adds its log handlers for each phase
            was, now = ([id(item) for item in each if not _is_runners(item)] for each in (change.before, change.after))
            return was != now
        # Importing a submodule binds it in its package, which belongs to the change in sys.modules.
        return not (change.before is ABSENT and sys.modules.get(change.name, ABSENT) is change.after)

    def _rank_of(self, name: str, attributes: dict[str, Any]) -> int:
        if type(file := attributes.get("__file__")) is str and self._context.in_project(file):
            return PROJECT
        return STANDARD if name.partition(".")[0] in sys.stdlib_module_names else INSTALLED

    def _is_new(self, value: object) -> bool:
        if id(value) in self._seen:
            return False
        self._seen[id(value)] = value
        return True

    def _walk(self, start: Iterable[_Found]) -> None:
        """Breadth first, so that each object gets its shortest name."""
        queue = deque(start)
        for _ in range(_MOST_OBJECTS):
            if not queue:
                return
            found = queue.popleft()
            if found.name in self._ignored or not self._is_new(found.value):
                continue
            with contextlib.suppress(Exception):
                for each in self._look_into(self._renamed(found)):
                    if isinstance(each, Place):
                        self.places.append(each)
                        queue += self._held_by(each)
                    else:
                        queue.append(each)
        self.complete = False

    def _held_by(self, place: Place) -> Iterator[_Found]:
        keys, values = place.remembered
        depth = place.rank % 100
        if depth >= _DEPTHS.get(place.rank - depth, 0) or (len(values) > _LARGEST_CONTAINER and depth):
            return
        for index, value in enumerate(values):
            if not issubclass(type(value), _OPAQUE) and value is not None and id(value) not in self._seen:
                if not keys:
                    yield _Found(value, f"{place.name}[{index}]", place.kind, place.rank + 1)
                elif not place.ignores(keys[index]):
                    yield _Found(value, place.name_of(keys[index]), place.kind, place.rank + 1)

    def _renamed(self, found: _Found) -> _Found:
        """Classes and loggers have names of their own, however they were reached."""
        value = found.value
        if issubclass(type(value), type):
            module = class_field(value, "__module__")
            rank = STANDARD + 1 if module.partition(".")[0] in sys.stdlib_module_names else found.rank
            return _Found(value, f"{module}.{class_field(value, '__qualname__')}", "class attribute", rank)
        if issubclass(type(value), logging.Logger):
            name = "" if value is logging.root else repr(object.__getattribute__(value, "name"))
            return _Found(value, f"logging.getLogger({name})", "logging", INSTALLED)
        if issubclass(type(value), logging.Manager):
            return _Found(value, "logging.root.manager", "logging", INSTALLED)
        return found._replace(kind="import", rank=PROJECT + 1) if value is sys.path else found

    def _look_into(self, found: _Found) -> Iterator[Place | _Found]:
        value, name, kind, rank = found
        cls = type(value)
        if issubclass(cls, type):
            if not is_runner_module(name):
                yield ClassAttributes(name, value, kind, rank)
            return
        if cls is types.FunctionType:
            yield from self._look_into_function(found)
            return
        if (layout := self._layout_of(cls)) is None:
            return
        if issubclass(cls, dict):
            yield Entries(name, value, kind, rank)
        elif issubclass(cls, SEQUENCES):
            yield Contents(name, value, kind, rank)
        elif issubclass(cls, tuple) and tuple.__len__(value) <= _LARGEST_CONTAINER and rank % 100 < 20:
            items = enumerate(tuple.__iter__(value))
            yield from (_Found(item, f"{name}[{at}]", kind, rank + 1) for at, item in items if not is_plain(item))
        elif cls is _CACHED_FUNCTION and rank < STANDARD:
            size = Accessors(lambda: value.cache_info().currsize, lambda _: value.cache_clear())
            yield Setting(f"{name}.cache_info().currsize", size, kind, rank)
        elif cls is contextvars.ContextVar:
            yield Setting(
                f"{name}.get()", Accessors(lambda: value.get(ABSENT), lambda old: _reset(value, old)), kind, rank
            )
        elif cls is random.Random:
            yield Setting(f"the state of {name}", Accessors(value.getstate, value.setstate), "random", rank)
        if issubclass(cls, threading.local):
            yield Attributes(name, threading.local.__getattribute__(value, "__dict__"), kind, rank)
        elif layout.dictionary and self._is_new(attributes := layout.dictionary.__get__(value)):
            yield Attributes(name, attributes, kind, rank)
        if layout.slots:
            yield Slots(name, (value, layout.slots), kind, rank)

    def _look_into_function(self, found: _Found) -> Iterator[Place]:
        function, name, kind, rank = found
        if rank >= STANDARD or is_runner_module(function.__module__):
            return
        if function.__defaults__ or function.__kwdefaults__:
            yield Slots(name, (function, _DEFAULTS), kind, rank)
        if function.__dict__ or rank < INSTALLED:
            yield Attributes(name, function.__dict__, kind, rank)
        for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if self._is_new(cell):
                yield Slots(f"{name}.<locals>", (cell, {variable: _CELL_CONTENTS}), kind, rank)

    def _layout_of(self, cls: type) -> _Layout | None:
        """None for a type whose instances are not looked into."""
        if id(cls) not in self._layouts:
            self._seen[~id(cls)] = cls
            bases = [class_field(base, "__dict__") for base in class_field(cls, "__mro__")]
            descriptors = (types.GetSetDescriptorType, types.MemberDescriptorType)
            dictionaries = [base["__dict__"] for base in bases if issubclass(type(base.get("__dict__")), descriptors)]
            slots = {
                name: slot
                for base in bases
                if "__slots__" in base or cls in (staticmethod, classmethod, types.MethodType, functools.partial)
                for name, slot in base.items()
                if type(slot) is types.MemberDescriptorType
            }
            skipped = issubclass(cls, _OPAQUE) or is_runner_module(bases[0].get("__module__"))
            self._layouts[id(cls)] = None if skipped else _Layout(next(iter(dictionaries), None), slots)
        return self._layouts[id(cls)]


def _is_runners(value: object) -> bool:
    return is_runner_module(class_field(type(value), "__dict__").get("__module__"))


def _reset(variable: contextvars.ContextVar[Any], value: Any) -> None:
    """A context variable cannot be unset without its token, so it gets its default."""
    variable.set(contextvars.Context().run(variable.get) if value is ABSENT else value)
