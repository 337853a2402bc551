"""Checks on what callers pass, so that a mistake is an error at the call and never looks like a crash."""

import os
import re
from collections.abc import Iterable, Sequence

Argv = Sequence[str | bytes | os.PathLike[str] | os.PathLike[bytes]]
Regex = str | re.Pattern[str]


def checked_argv(argv: Argv) -> list[str]:
    if isinstance(argv, (str, bytes)) or not isinstance(argv, Iterable):
        raise TypeError(f"argv must be a list of arguments, such as ['git', 'status'], not {argv!r}")
    words = list(argv)
    for word in words:
        if not isinstance(word, (str, bytes, os.PathLike)):
            raise TypeError(f"argv must hold strings or paths, not {word!r}")
        if "\0" in os.fsdecode(word):
            raise ValueError(f"argv cannot hold a null character, as {word!r} does")
    if not words or not words[0]:
        raise ValueError("argv must start with the program to run")
    return [os.fsdecode(word) for word in words]


def checked_regex(name: str, regex: Regex) -> re.Pattern[str]:
    """In a regex given as text, ^ and $ match at each line."""
    if isinstance(regex, re.Pattern) and isinstance(regex.pattern, str):
        return regex
    if not isinstance(regex, str):
        raise TypeError(f"{name} takes regular expressions as text, not {regex!r}")
    try:
        return re.compile(regex, re.MULTILINE)
    except re.error as error:
        raise ValueError(f"{name}: {regex!r} is not a valid regular expression: {error}") from None


def checked_variables(private: str | Iterable[str]) -> list[str]:
    names = [private] if isinstance(private, str) else list(private)
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
            raise ValueError(f"private takes names of environment variables, such as 'XDG_CACHE_HOME', not {name!r}")
    return list(dict.fromkeys(names))


def check_seconds(name: str, seconds: float, *, zero: bool = False) -> None:
    if isinstance(seconds, bool) or not isinstance(seconds, (int, float)):
        raise TypeError(f"{name} must be a number of seconds, not {seconds!r}")
    if not (seconds >= 0 if zero else seconds > 0):
        raise ValueError(f"{name} must be {'0 or more' if zero else 'more than 0'} seconds, not {seconds!r}")


def check_count(name: str, count: int, *, least: int) -> None:
    if not isinstance(count, int):
        raise TypeError(f"{name} must be a whole number, not {count!r}")
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")


def check_callable(name: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"{name} must be a function to call, not {function!r}")
