"""The kinds of value that only the running options take. Each reads typed text as well as what TOML gives."""

import datetime
import os
import re
from pathlib import Path
from typing import Any

from proctor._model.errors import BadValue, show
from proctor._model.kinds import Kind, choice, filled_text, text, whole_number
from proctor._model.units import parse_size

_HIGHEST_CPU = 65535
_MOST_PROCESSES = 4096  # more is a typing error, which would bring the machine down
_NOTHING = ("", "none")


def word(value: object) -> str:
    """Text, or a whole number that TOML lets one write without quotes."""
    return str(value) if type(value) is int else text(value)


def optional(kind: Kind) -> Kind:
    """Lets a later layer take back what an earlier one gave."""
    schema = {"anyOf": [kind.schema, {"enum": list(_NOTHING)}]}
    return Kind(lambda value: None if value in _NOTHING else kind.read(value), schema)


def _parts(value: object) -> list[str]:
    """The items of a TOML array, or of a text with commas."""
    return [part.strip() for item in (value if isinstance(value, list) else [value]) for part in word(item).split(",")]


def several(kind: Kind) -> Kind:
    def read(value: object) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(kind.read(part) for part in _parts(value) if part))

    return Kind(read, {"anyOf": [{"type": "string"}, {"type": "array", "items": kind.schema}]})


def processes(value: object) -> int:
    if (number := whole_number(value)) is None or number > _MOST_PROCESSES:
        raise BadValue(f"{show(value)} is not a number of processes from 0 to {_MOST_PROCESSES}")
    return number


def seed(value: object) -> int:
    if (number := whole_number(value)) is None or number >= 2**32:
        raise BadValue(f"{show(value)} is not a seed from 0 to {2**32 - 1}")
    return number


def moment(value: object) -> str:
    """In ISO format. TOML gives a date or a time without quotes as an object."""
    try:
        found = datetime.datetime.fromisoformat(re.sub("Z$", "+00:00", str(value)))
    except ValueError:
        found = None
    if found is None or not 1971 <= found.year <= 2999:
        raise BadValue(f"{show(value)} is not a date from 1971 to 2999, written like 2028-02-29 or 2027-12-31T23:59")
    return found.isoformat()


def resource_limit(value: object) -> str:
    """`stack=1M` becomes `stack=1048576`."""
    from proctor._agent.experiments.limits import NAMES

    name, equals, amount = text(value).partition("=")
    if not equals or name not in NAMES:
        raise BadValue(f"{show(value)} is not NAME=N, where NAME is one of {', '.join(NAMES)}")
    return f"{name}={amount if amount == 'max' else parse_size(amount)}"


def workers(value: object) -> object:
    if value in ("auto", "logical"):
        return value
    if whole_number(value) is None:
        raise BadValue(f"{show(value)} is not a number of workers, or auto")
    return processes(value)


def dist(value: object) -> object:
    """xdist's `worksteal` is served by `load`. Its `no` comes back as None."""
    if value == "each":
        raise BadValue("proctor does not offer --dist each, since it runs every test once; --repeat runs them again")
    if value in ("no", "worksteal"):
        return None if value == "no" else "load"
    return choice(("load", "loadfile", "loadscope", "loadgroup")).read(value)


def cpus(value: object) -> int | tuple[int, ...]:
    problem = BadValue(f"{show(value)} is not a count of CPUs (2), a range (0-3) or a list (0,2)")
    if (number := whole_number(value)) is not None:
        if number == 0:
            raise BadValue("a count of CPUs is 1 or more; for CPU number 0 alone, write 0-0")
        return number
    numbers: set[int] = set()
    for part in _parts(value):
        first, dash, last = part.partition("-")
        low, high = whole_number(first), whole_number(last if dash else first)
        if low is None or high is None or not low <= high <= _HIGHEST_CPU:
            raise problem
        numbers.update(range(low, high + 1))
    if not numbers:
        raise problem
    return tuple(sorted(numbers))


def gpus(value: object) -> str | tuple[str, ...]:
    if value == "auto":
        return "auto"
    devices = _parts(value)
    if not devices or not all(re.fullmatch(r"[0-9]+|(GPU|MIG)-[\w/-]+", device) for device in devices):
        raise BadValue(f"{show(value)} is not auto, or a list of devices' indexes or UUIDs such as 0,1")
    if len(set(devices)) < len(devices):
        raise BadValue(f"{show(value)} names a device twice")
    return tuple(devices)


def shard(value: object) -> tuple[int, int]:
    first, _, last = str(value).partition("/")
    index, total = whole_number(first), whole_number(last)
    if index is None or total is None or not 1 <= index <= total:
        raise BadValue(f"{show(value)} is not K/N with K from 1 to N, such as 2/4")
    return index, total


def regex(value: object) -> str:
    try:
        return re.compile(text(value)).pattern
    except (re.error, OverflowError, RecursionError) as error:
        raise BadValue(f"{show(value)} is not a regular expression: {error}") from None


def leak_pattern(value: object) -> str:
    """An empty pattern, most likely from an unset variable, would allow every leak."""
    return regex(filled_text(value))


def variable(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", text(value)):
        raise BadValue(f"{show(value)} is not the name of an environment variable")
    return text(value)


def assignment(value: object) -> str:
    name, equals, _ = text(value).partition("=")
    if not equals:
        raise BadValue(f"{show(value)} is not NAME=VALUE")
    variable(name)
    return text(value)


def module(value: object) -> str:
    if not all(part.isidentifier() for part in text(value).split(".")):
        raise BadValue(f"{show(value)} is not a module's name, such as scipy.stats")
    return text(value)


def path(value: object, folder: str) -> str:
    """An absolute path. `..` stays, since what it means depends on the symlinks before it."""
    return str(Path(folder, os.path.expanduser(filled_text(value))))
