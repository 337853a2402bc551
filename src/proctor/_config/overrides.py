"""`[[override]]` and `locks`: the settings that only a file can give."""

import re
from typing import Any

from proctor._model import kinds
from proctor._model.errors import BadValue, hint, show
from proctor._model.overrides import KEYS
from proctor._model.settings import Override

OVERRIDE_KEYS: dict[str, tuple[kinds.Kind, str]] = {
    "match": (kinds.TEXT, "A pattern for the test's whole id, in which only * is special."),
    **KEYS,
    "max-memory": KEYS["max_memory"],
    "quarantine": (kinds.TEXT, "A reason. The test runs and is recorded, but decides no status."),
    "until": (kinds.DATE, "The quarantine's last day."),
}


def _read_overrides(value: object) -> tuple[Override, ...]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise BadValue("each is a table under [[override]] (with double brackets)")
    overrides = []
    for number, table in enumerate(value, 1):
        try:
            overrides.append(_read_override(table))
        except BadValue as error:
            pattern = f" ({show(table['match'])})" if "match" in table else ""
            raise BadValue(f"number {number}{pattern}: {error}") from None
    return tuple(overrides)


def _read_override(table: dict[str, Any]) -> Override:
    fields = {}
    for key, value in table.items():
        if key not in OVERRIDE_KEYS:
            raise BadValue(f"unknown key {show(key)}{hint(key, OVERRIDE_KEYS)}")
        try:
            fields[key.replace("-", "_")] = OVERRIDE_KEYS[key][0].read(value)
        except BadValue as error:
            raise BadValue(f"{key}: {error}") from None
    if "match" not in fields:
        raise BadValue('it needs a match, such as match = "tests/e2e/*"')
    fields["match"] = _with_slashes(fields["match"])
    if "until" in fields and "quarantine" not in fields:
        raise BadValue('until is the end of a quarantine; add quarantine = "the reason"')
    return Override(**fields)


def _with_slashes(pattern: str) -> str:
    """The path in a test's id has forward slashes, on Windows too."""
    path, *rest = re.split(r"(::|\[)", pattern, maxsplit=1)
    if not path.isprintable():
        raise BadValue("match: in double quotes a backslash starts an escape, such as \\t; write the path with /")
    return "".join([path.replace("\\", "/"), *rest])


def _read_locks(value: object) -> dict[str, int]:
    if not isinstance(value, dict):
        raise BadValue(f"{show(value)} is not a table, such as {{ database = 2 }}")
    for name, places in value.items():
        if not kinds.whole_number(places):
            raise BadValue(f"{show(name)} has {show(places)} places; a lock needs a whole number of 1 or more")
    return {name: int(places) for name, places in value.items()}


_OVERRIDE_SCHEMA = {
    "type": "object",
    "properties": {key: kind.schema | {"description": about} for key, (kind, about) in OVERRIDE_KEYS.items()},
    "required": ["match"],
    "dependentRequired": {"until": ["quarantine"]},
    "additionalProperties": False,
}
OVERRIDES = kinds.Kind(_read_overrides, {"type": "array", "items": _OVERRIDE_SCHEMA})
LOCKS = kinds.Kind(_read_locks, {"type": "object", "additionalProperties": kinds.count(1).schema})
