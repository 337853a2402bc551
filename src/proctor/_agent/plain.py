"""Reduces anything to data that can be sent."""

from __future__ import annotations

from typing import Any

_AS_IS = frozenset({str, bytes, int, float, bool, type(None)})
_DEEPEST = 40


def text_of(value: object) -> str:
    if type(value) is str:
        return value
    try:
        return "".join(str(value))  # joined, because __str__ may return a subclass
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def plain(value: Any, within: tuple[int, ...] = ()) -> Any:
    kind = type(value)
    if kind in _AS_IS:
        return value
    if id(value) in within or len(within) > _DEEPEST:
        return "..."
    within = (*within, id(value))
    if issubclass(kind, dict):
        return {_key(key): plain(each, within) for key, each in dict.items(value)}
    for container in (list, tuple):
        if issubclass(kind, container):
            return container(plain(each, within) for each in value)
    if kind in (set, frozenset):
        return kind(map(_key, value))
    if issubclass(kind, str):
        return str.__str__(value)
    for number in (int, float):
        if issubclass(kind, number):
            return number(value)
    return text_of(value)


def _key(value: object) -> object:
    simple = type(value) in _AS_IS or (type(value) is tuple and all(type(each) in _AS_IS for each in value))
    return value if simple else text_of(value)


def shorten(text: str, limit: int) -> str:
    """Keep the start and, for the most part, the end of a long text, and say what was left out."""
    if len(text) <= limit:
        return text
    head = limit // 4
    return f"{text[:head]} [... {len(text) - limit:,} characters left out ...] {text[head - limit :]}"
