"""Where pytest's own configuration sends its JUnit file, for a run in which pytest never starts."""

import configparser
import contextlib
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from proctor._config.command_line import valid_options
from proctor._config.file import read_toml
from proctor._model.errors import UsageError

# pytest's configuration files in its order of preference, each with the sections that make it one.
_SECTIONS = {
    "pytest.toml": ["pytest"],
    ".pytest.toml": ["pytest"],
    "pytest.ini": ["pytest"],
    ".pytest.ini": ["pytest"],
    "pyproject.toml": ["tool.pytest.ini_options", "tool.pytest"],
    "tox.ini": ["pytest"],
    "setup.cfg": ["tool:pytest"],
}


def pytests_junit_path(args: Sequence[str], env: Mapping[str, str]) -> str | None:
    """From the nearest configuration above the working directory, then PYTEST_ADDOPTS, then the arguments."""
    found = None
    for source in (_configured(), env.get("PYTEST_ADDOPTS", ""), args):
        with contextlib.suppress(ValueError):  # unbalanced quotes
            words = shlex.split(source) if isinstance(source, str) else list(map(str, source))
            found = valid_options(words, "pytest").get("junitxml", found)
    return found


def _configured() -> str | list[Any]:
    here = Path.cwd()
    for folder in (here, *here.parents):
        for name, sections in _SECTIONS.items():
            if os.path.isfile(folder / name):
                for section in sections:
                    if (table := _section(folder / name, section)) is not None:
                        return addopts if isinstance(addopts := table.get("addopts"), str | list) else ""
                if name.lstrip(".").startswith("pytest."):  # these count even when empty
                    return ""
    return ""


def _section(path: Path, name: str) -> Mapping[str, Any] | None:
    with contextlib.suppress(UsageError, configparser.Error, UnicodeError, LookupError, TypeError):
        if path.suffix != ".toml":
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read(path, encoding="utf-8-sig")
            return parser[name]
        table: Any = read_toml(path)
        for key in name.split("."):
            table = table[key]
        return table if isinstance(table, dict) else None
    return None
