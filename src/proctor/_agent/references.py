"""Finds out whether a fixture refers to a process, as a pool does to its workers and a factory to what it made."""

from __future__ import annotations

import gc
import types
from collections.abc import Iterable

_DEEPEST = 12  # a factory that fills an ExitStack has its pids eleven references down
_MOST_OBJECTS = 50_000
_WIDEST = 2_000  # a larger container is data, where any number may turn up
_HUBS = ("_pytest", "pytest", "pluggy", "_proctor", "unittest", "logging")  # their objects refer to nearly all others


def _is_hub(value: object) -> bool:
    kind = type(value)
    if kind is dict:
        return "__builtins__" in value or "__import__" in value  # type: ignore[operator]
    return issubclass(kind, (type, types.ModuleType, types.CodeType)) or str(kind.__module__).startswith(_HUBS)


def pids_within(roots: Iterable[object], pids: set[int]) -> set[int]:
    """Which of `pids` lie within a few references of `roots`. No code of the user's objects runs."""
    found: set[int] = set()
    level, seen = list(roots), set()
    for _ in range(_DEEPEST):
        following: list[object] = []
        for value in level:
            if type(value) is int:
                found |= pids & {value}
            elif id(value) not in seen and not _is_hub(value):
                seen.add(id(value))
                inside = gc.get_referents(value)
                following += inside if len(inside) <= _WIDEST else ()
        if found == pids or len(seen) > _MOST_OBJECTS:
            break
        level = following
    return found
