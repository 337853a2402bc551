"""The arguments of `@pytest.mark.proctor`, checked."""

from __future__ import annotations

import re
from typing import Any

_UNITS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600}


def _duration(value: Any) -> float:
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(ms|s|m|h|)", value.strip())):
        return float(match[1]) * _UNITS[match[2]]
    if isinstance(value, (int, float)) and not isinstance(value, bool) and value >= 0:
        return float(value)
    raise ValueError('a duration, such as 90, 1.5 or "10m"')


def _count(value: Any) -> int:
    if isinstance(value, int) and not isinstance(value, bool) and value >= 0:
        return int(value)
    raise ValueError("a whole number, 0 or more")


def _flag(value: Any) -> bool:
    if isinstance(value, bool):
        return value
    raise ValueError("True or False")


def _names(value: Any) -> list[str]:
    names = list(value) if isinstance(value, (list, tuple, set)) else [value]
    if all(isinstance(name, str) and name for name in names):
        return [str.__str__(name) for name in names]
    raise ValueError("a name, or a list of names")


_CHECKS = {"timeout": _duration, "retries": _count, "isolate": _flag, "lock": _names, "alone": _flag, "gpus": _count}


def add_mark(marks: dict[str, Any], args: tuple[Any, ...], options: dict[str, Any]) -> None:
    """Add one mark to those that are closer to the test: they win, but locks add up. Raises ValueError."""
    valid = ", ".join(_CHECKS)
    if args:
        raise ValueError(f"the proctor mark takes only keywords: {valid}")
    for key, value in options.items():
        if key not in _CHECKS:
            raise ValueError(f"the proctor mark has no argument {key!r}; it takes {valid}")
        if value is None:
            continue
        try:
            checked = _CHECKS[key](value)
        except ValueError as error:
            raise ValueError(f"the proctor mark's {key}={value!r} should be {error}") from None
        marks[key] = marks.get(key, []) + checked if key == "lock" else marks.get(key, checked)
