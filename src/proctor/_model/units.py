"""Durations and sizes as people type them: on the command line, in the settings, in conditions and in the mark."""

import math
import re

from proctor._model.errors import BadValue, show

_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_DURATION_PART = rf"({_NUMBER}) *(ms|s|m|h|d) *"
_LONGEST_DURATION = 1e9  # seconds; the kernel's timers overflow not far beyond
_PREFIXES = " KMGT"
_LARGEST_SIZE = 2**60


def parse_duration(value: object) -> float:
    """Seconds, from `90`, `1.5s`, `10m` or `1h30m`. Raises BadValue."""
    typed = str(value).strip().lower()
    seconds = math.nan
    if isinstance(value, float):
        seconds = value
    elif typed == "none":
        seconds = 0.0
    elif re.fullmatch(_NUMBER, typed):
        seconds = float(typed)
    elif re.fullmatch(f"(?:{_DURATION_PART})+", typed):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, typed))
    if not seconds >= 0:
        raise BadValue(f"{show(value)} is not a duration; write one like 90, 1.5s, 10m or 2h (0 is no limit)")
    if seconds > _LONGEST_DURATION:
        raise BadValue(f"{show(value)} is too long; 0 is no limit")
    return seconds


def parse_size(value: object) -> int:
    """Bytes, from `2G`, `2GB`, `2 GiB` or `512m`. Each unit is 1024 of the one before. Raises BadValue."""
    found = re.fullmatch(rf"({_NUMBER}) *(?:([KMGT])I?)?B?", str(value).strip().upper())
    size: float = float(found[1]) * 1024 ** _PREFIXES.index(found[2] or " ") if found else math.inf
    if size > _LARGEST_SIZE:
        raise BadValue(f"{show(value)} is not a size; write one like 512M, 2G or 1.5 GiB")
    return round(size)


def show_size(size: float) -> str:
    """Such as `512M` or `1.5G`, which `parse_size` reads back."""
    power = next((power for power in range(len(_PREFIXES) - 1, 0, -1) if size >= 1024**power), 0)
    return f"{size / 1024**power:.1f}".removesuffix(".0") + (_PREFIXES[power] if power else "B")
