"""The places in which a process keeps state: each can be read, compared with an earlier reading, and set back.

Only the built-in types' own methods are used to read, so that none of the user's properties or `__eq__` is called.
"""

from __future__ import annotations

import re
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from operator import is_
from types import MemberDescriptorType
from typing import Any, NamedTuple

ABSENT: Any = type("Absent", (), {})()
PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes})
SEQUENCES = (list, set, deque, bytearray)

# Python's own bookkeeping.
_IGNORED_NAMES = frozenset(
    {"__builtins__", "__spec__", "__loader__", "__annotations__", "__annotations_cache__", "__doc__", "__dict__"}
    | {"__weakref__", "__warningregistry__", "__slotnames__", "_abc_impl", "__dataclass_fields__", "pytestmark"}
)
_CHANGES_BETWEEN_RUNS = re.compile(r"\d{3}|[0-9a-f]{8}|[/\\]")

Reading = tuple[list[Any], list[Any]]  # keys, and their values


class Change(NamedTuple):
    name: str  # the same in every run: "shop.settings['tax']"
    place: Place
    key: Any
    before: Any
    after: Any


class Place:
    """`kind` is the sort of state, as the report names it. A lower `rank` is the likelier suspect."""

    __slots__ = ("kind", "name", "rank", "remembered", "target")

    def __init__(self, name: str, target: Any, kind: str, rank: int) -> None:
        self.name, self.target, self.kind, self.rank = name, target, kind, rank
        self.remember()

    def remember(self) -> None:
        self.remembered = self.read()

    def read(self) -> Reading:
        raise NotImplementedError

    def restore(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    def name_of(self, key: Any) -> str:
        return f"{self.name}.{key}" if type(key) is str else f"{self.name}.?"

    def changes(self, old: Reading, new: Reading) -> Iterator[Change]:
        if _identical(old[0], new[0]) and _identical(old[1], new[1]):
            return
        before, after = ({_token(key): (key, value) for key, value in zip(*each, strict=True)} for each in (old, new))
        for token, (key, _) in (before | after).items():
            was, now = (each.get(token, (key, ABSENT))[1] for each in (before, after))
            if _token(was) != _token(now) and not self.ignores(key):
                yield Change(self.name_of(key), self, key, was, now)

    def ignores(self, key: Any) -> bool:
        return type(key) is str and key in _IGNORED_NAMES


def _identical(old: list[Any], new: list[Any]) -> bool:
    return len(old) == len(new) and all(map(is_, old, new))


def _token(value: Any) -> Any:
    """Equal for equal plain values, and otherwise only for the same object."""
    return (type(value), value) if is_plain(value) and value == value else id(value)


def is_plain(value: Any) -> bool:
    return type(type(value)) is type and type(value) in PLAIN  # a metaclass could define __hash__


class Attributes(Place):
    """The `__dict__` of a module or an object."""

    __slots__ = ()

    def read(self) -> Reading:
        pairs = list(dict.items(self.target))
        return [key for key, _ in pairs], [value for _, value in pairs]

    def restore(self, key: Any, value: Any) -> None:
        base: Any = OrderedDict if issubclass(type(self.target), OrderedDict) else dict
        if value is ABSENT:
            base.__delitem__(self.target, key)
        else:
            base.__setitem__(self.target, key, value)


class Entries(Attributes):
    """A dict. Keys that may differ in the next run share one name, and so are undone together."""

    __slots__ = ()

    def name_of(self, key: Any) -> str:
        steady = is_plain(key) and (type(key) is not int or abs(key) < 100) and len(text := repr(key)) < 60
        return f"{self.name}[{text if steady and not _CHANGES_BETWEEN_RUNS.search(text) else '...'}]"


class ClassAttributes(Place):
    __slots__ = ()

    def read(self) -> Reading:
        attributes = class_field(self.target, "__dict__").copy()
        return list(attributes), list(attributes.values())

    def restore(self, key: Any, value: Any) -> None:
        if value is ABSENT:
            type.__delattr__(self.target, key)
        else:
            type.__setattr__(self.target, key, value)


def class_field(cls: type, name: str) -> Any:
    """`cls.__dict__`, `__mro__`, `__module__` or `__qualname__`, whatever its metaclass would say."""
    return type.__dict__[name].__get__(cls)


class Slots(Place):
    """The target is an object, and the descriptors of its slots by name."""

    __slots__ = ()

    def read(self) -> Reading:
        owner, slots = self.target
        return list(slots), [_slot_value(slot, owner) for slot in slots.values()]

    def restore(self, key: Any, value: Any) -> None:
        owner, slots = self.target
        if value is ABSENT:
            slots[key].__delete__(owner)
        else:
            slots[key].__set__(owner, value)


def _slot_value(slot: MemberDescriptorType, owner: object) -> Any:
    try:
        return slot.__get__(owner)
    except (AttributeError, ValueError):  # it has not been set
        return ABSENT


class Contents(Place):
    """A list, a set, a deque or a bytearray, which is compared and restored as a whole."""

    __slots__ = ()

    def _base(self) -> Any:
        return next(base for base in SEQUENCES if issubclass(type(self.target), base))

    def read(self) -> Reading:
        return [], list(self._base().__iter__(self.target))

    def changes(self, old: Reading, new: Reading) -> Iterator[Change]:
        arrange: Any = set if self._base() is set else list
        if not _identical(old[1], new[1]) and arrange(map(_token, old[1])) != arrange(map(_token, new[1])):
            yield Change(self.name, self, None, old[1], new[1])

    def restore(self, key: Any, value: Any) -> None:
        base = self._base()
        base.clear(self.target)
        (base.update if base is set else base.extend)(self.target, value)


class Accessors(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], object]


class Setting(Place):
    """Something behind a getter and a setter, such as the working directory. The target is its Accessors."""

    __slots__ = ()

    def read(self) -> Reading:
        return [], [self.target.get()]

    def changes(self, old: Reading, new: Reading) -> Iterator[Change]:
        [was], [now] = old[1], new[1]
        # Where a getter builds a tuple, that holds nothing of the user's.
        if _token(was) != _token(now) and not (type(was) is type(now) is tuple and was == now):
            yield Change(self.name, self, None, was, now)

    def restore(self, key: Any, value: Any) -> None:
        self.target.set(value)
