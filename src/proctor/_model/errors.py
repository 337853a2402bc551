"""Errors that are the user's to mend."""

from collections.abc import Iterable


class UsageError(Exception):
    """Bad input. The command line prints its text, without a traceback, and exits with status 4."""


def nearest(word: str, choices: Iterable[str], count: int = 1) -> list[str]:
    """The valid choices that look most like `word`, best first."""
    import difflib

    return difflib.get_close_matches(word, list(choices), n=count, cutoff=0)
