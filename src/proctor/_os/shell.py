"""Commands as a user would type them. On Windows they suit both cmd and PowerShell where they can, else PowerShell."""

import shlex
import sys
from collections.abc import Iterable

_SINGLE_QUOTES = "'\u2018\u2019\u201a\u201b"  # PowerShell takes curly quotes for straight ones
_SPECIAL_IN_DOUBLE_QUOTES = {*'$`%"\n\u201c\u201d\u201e'}


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


def quote(word: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(word)
    is_split = word.startswith("-") and not word.startswith("--") and {*".:"} & {*word}  # by PowerShell, as -a.b is
    if word and not is_split and all(each.isalnum() or each in "_-+=:./\\" for each in word):
        return word
    if not _SPECIAL_IN_DOUBLE_QUOTES & {*word} and not word.endswith("\\"):
        return f'"{word}"'
    return "'" + "".join(each * 2 if each in _SINGLE_QUOTES else each for each in word) + "'"


def with_own_value(name: str) -> str:
    """The word NAME=VALUE, with the variable's value left for the shell to fill in."""
    return f'"{name}=$env:{name}"' if sys.platform == "win32" else f'"{name}=${name}"'


def split(text: str) -> list[str]:
    """The words of some options. On Windows a backslash is a part of a path, and escapes nothing. Raises ValueError."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", "" if sys.platform == "win32" else "\\"
    return list(words)
