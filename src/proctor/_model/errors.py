"""Errors that are the user's to fix, and the words for them."""

from collections.abc import Iterable

_LONGEST_WORD = 200  # difflib takes quadratic time


class UsageError(Exception):
    """Bad input. The command line prints its text, without a traceback, and exits with status 4."""


class BadValue(Exception):
    """Says what is wrong with a value. The caller adds where it stands, and raises UsageError."""


def nearest(word: str, choices: Iterable[str], count: int = 1) -> list[str]:
    """The valid choices that look most like `word`, best first."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    return [by_lower[each] for each in difflib.get_close_matches(word[:_LONGEST_WORD].lower(), by_lower, count, 0)]


def hint(word: str, choices: Iterable[str]) -> str:
    """The end of an error message, naming the nearest valid choice."""
    return "".join(f"; the nearest is {choice}" for choice in nearest(word, choices))


def show(value: object) -> str:
    """A value as it might be typed, on one line."""
    return str(value).lower() if isinstance(value, bool) else f"{value!r:.200}"
