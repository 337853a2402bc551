"""Commands as a user would type them."""

import sys
from collections.abc import Iterable, Mapping


def join(words: Iterable[str], variables: Mapping[str, str] | None = None) -> str:
    """One line for the system's shell, which on Windows is PowerShell. `variables` are set for the command."""
    settings = (variables or {}).items()
    if sys.platform == "win32":
        command = " ".join(map(quote, words))
        before = "".join(f"${{env:{name}}}={_literal(value)}; " for name, value in settings)
        return before + ("& " if command.startswith("'") else "") + command
    return " ".join([*(f"{name}={quote(value)}" for name, value in settings), *map(quote, words)])


def split(text: str) -> list[str]:
    """The words of some options. On Windows a backslash is a part of a path, and escapes nothing. Raises ValueError."""
    import shlex

    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", "" if sys.platform == "win32" else "\\"
    return list(words)


def quote(word: str) -> str:
    if sys.platform == "win32":
        plain = word and all(each.isalnum() or each in "_-+=:./\\" for each in word)
        # PowerShell cuts a bare -a.b or -a:b in two.
        return word if plain and not (word[0] == "-" and word[1:2] != "-" and {*".:"} & {*word}) else _literal(word)
    import shlex

    return shlex.quote(word)


def _literal(text: str) -> str:
    """PowerShell takes the curly single quotes for straight ones."""
    return "'" + "".join(each * 2 if each in "'\u2018\u2019\u201a\u201b" else each for each in text) + "'"
