"""What proctor needs of pytest's `addopts` before pytest has started, or when it never does."""

import contextlib
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from proctor._config.command_line import PREFIX, take_prefixed, valid_options
from proctor._config.file import LARGEST_FILE, read_toml
from proctor._model.errors import UsageError
from proctor._store.files import read_limited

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
_LIKE = {".toml": "pyproject.toml", ".cfg": "setup.cfg"}  # how a file of another name, given with -c, is read


def with_addopts(args: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """All the arguments that pytest will see."""
    import argparse

    words = [*_words(env.get("PYTEST_ADDOPTS", "")), *args]
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config-file", nargs="?")
    parser.add_argument("-o", "--override-ini", nargs="?", const="", action="append", default=[])
    options, rest = parser.parse_known_args(words)
    if overrides := [each.partition("=")[2] for each in options.override_ini if each.startswith("addopts=")]:
        return [*_words(overrides[-1]), *words]
    paths = [os.path.abspath(path) for word in rest if os.path.exists(path := word.partition("::")[0])]
    start = Path(os.path.commonpath(paths)) if paths else None
    files = [Path(options.config_file)] if options.config_file else _configuration_files(start)
    return [*_words(_configured(files)), *words]


def pytests_junit_path(args: Sequence[str], env: Mapping[str, str]) -> str | None:
    """From the nearest configuration above the working directory, then PYTEST_ADDOPTS, then the arguments."""
    found = None
    for source in (_configured(), env.get("PYTEST_ADDOPTS", ""), args):
        found = valid_options(_words(source), "pytest").get("junitxml", found)
    return found


def prefixed_addopts() -> list[str]:
    """Each `--proctor-NAME` with its value. `proctor run` obeys them just as `pytest --proctor` does."""
    found = []
    sources: list[str | list[Any]] = [os.environ.get("PYTEST_ADDOPTS", "")]
    if any(PREFIX.encode() in read_limited(path, LARGEST_FILE) for path in _configuration_files()):  # parsing is slow
        sources.insert(0, _configured())
    for source in sources:
        found += take_prefixed(_words(source))[0]
    return found


def _words(source: str | Sequence[Any]) -> list[str]:
    try:
        return shlex.split(source) if isinstance(source, str) else list(map(str, source))
    except ValueError:  # unbalanced quotes, which pytest will report
        return []


def _configuration_files(start: Path | None = None) -> Iterator[Path]:
    here = start or Path.cwd()
    for folder in (here, *here.parents):
        paths = (folder / name for name in _SECTIONS)
        yield from (path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK))


def _configured(files: Iterable[Path] | None = None) -> str | list[Any]:
    for path in files or _configuration_files():
        for section in _SECTIONS.get(path.name) or _SECTIONS[_LIKE.get(path.suffix, "pytest.ini")]:
            if (table := _section(path, section)) is not None:
                return addopts if isinstance(addopts := table.get("addopts"), str | list) else ""
        if path.name.lstrip(".").startswith("pytest."):  # these count even when empty
            return ""
    return ""


def _section(path: Path, name: str) -> Mapping[str, Any] | None:
    import configparser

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
