"""Finds options that a project's conftest defines under a name that proctor has too.

The agent has the last word on this, since it sees what was really defined. But proctor acts on some options before
pytest starts: it would refuse a value that was meant for the conftest, or wipe a path.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from proctor._config.command_line import ambiguity
from proctor._model.errors import UsageError
from proctor._store.runs import project_root


def ambiguous_options(options: Sequence[str], pytest_args: Sequence[str]) -> dict[str, Path]:
    """Those of `options` that a conftest adds, each with its file."""
    found: dict[str, Path] = {}
    for path in _initial_conftests(pytest_args) if options and "--noconftest" not in pytest_args else ():
        try:
            source = path.read_text(encoding="utf-8", errors="replace")
        except OSError:
            continue
        if "addoption" in source:
            defined = re.findall(r"""(?m)^[^#\n]*\.addoption\(\s*(?:["']-\w["'],\s*)?["'](--[\w-]+)["']""", source)
            found |= {option: path for option in options if option in defined}
    return found


def refuse_ambiguous(found: dict[str, Path]) -> None:
    for option, conftest in found.items():
        raise UsageError(f"{option} is an option of proctor and of {conftest}: {ambiguity(option)}")


def _initial_conftests(args: Sequence[str]) -> Iterator[Path]:
    """Where pytest looks for options: at and above each path that it is given, and in that path's `test*` folders."""
    root = project_root()
    names = [name for word in args if os.path.exists(name := word.partition("::")[0])]
    for anchor in {Path(os.path.abspath(name)) for name in names or [os.curdir]}:
        yield from (folder / "conftest.py" for folder in (anchor, *anchor.parents) if folder.is_relative_to(root))
        yield from anchor.glob("test*/conftest.py")
