"""The kinds of value that the settings and the mark share. Each reads typed text as well as a TOML or Python value."""

import datetime
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from proctor._model.errors import BadValue, hint, show
from proctor._model.units import parse_duration, parse_size

JsonSchema = dict[str, Any]

_LEAST_MEMORY = 2**20  # no interpreter starts in less, so a smaller limit is a number that lacks its unit


class Kind(NamedTuple):
    read: Callable[[Any], Any]  # raises BadValue
    schema: JsonSchema  # of its forms in a settings file


def text(value: object) -> str:
    if not isinstance(value, str):
        raise BadValue(f"{show(value)} is not a string")
    if "\0" in value:
        raise BadValue(f"{show(value)} holds a NUL character")
    return value


def filled_text(value: object) -> str:
    if not text(value).strip():
        raise BadValue("it is empty")
    return text(value)


def whole_number(value: object) -> int | None:
    return int(str(value)) if re.fullmatch(r" *[0-9]{1,15} *", str(value)) else None


def count(least: int = 0, most: int | None = None) -> Kind:
    bounds = f"of {least} or more" if most is None else f"from {least} to {most:,}"

    def read(value: object) -> int:
        if (number := whole_number(value)) is None or number < least or (most is not None and number > most):
            raise BadValue(f"{show(value)} is not a whole number {bounds}")
        return number

    return Kind(read, {"type": "integer", "minimum": least})


def choice(choices: Sequence[str]) -> Kind:
    def read(value: object) -> object:
        if value not in choices:
            raise BadValue(f"{show(value)} is not one of {', '.join(choices)}{hint(str(value), choices)}")
        return value

    return Kind(read, {"enum": list(choices)})


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise BadValue(f"{show(value)} is not true or false (written without quotes)")
    return value


def _names(value: object) -> tuple[str, ...]:
    if isinstance(value, set | frozenset):
        return tuple(sorted(map(filled_text, value)))
    return tuple(map(filled_text, value if isinstance(value, list | tuple) else [value]))


def _memory_limit(value: object) -> int:
    size = 0 if value == "none" else parse_size(value)
    if 0 < size < _LEAST_MEMORY:
        raise BadValue(f"{show(value)} is less than 1M; give the unit, as in 512M or 2G (0 is no limit)")
    return size


def _date(value: object) -> datetime.date:
    try:
        return datetime.datetime.fromisoformat(str(value)).date()
    except ValueError:
        raise BadValue(f"{show(value)} is not a date; write one like 2027-03-01") from None


FLAG = Kind(_flag, {"type": "boolean"})
TEXT = Kind(filled_text, {"type": "string", "minLength": 1})
NAMES = Kind(_names, {"anyOf": [TEXT.schema, {"type": "array", "items": TEXT.schema}]})
DATE = Kind(_date, {"type": "string", "format": "date"})
MEMORY_LIMIT = Kind(_memory_limit, {"anyOf": [{"type": "integer", "minimum": 0}, {"type": "string"}]})
DURATION = Kind(
    parse_duration,
    {
        "anyOf": [
            {"type": "number", "minimum": 0},
            {"type": "string", "pattern": r"^(none|[0-9.]+|([0-9.]+ *(ms|s|m|h|d) *)+)$"},
        ]
    },
)
