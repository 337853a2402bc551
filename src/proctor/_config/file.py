"""Finds and reads proctor.toml, or [tool.proctor] in pyproject.toml."""

import contextlib
import os
import re
import sys
from pathlib import Path
from typing import Any

from msgspec import Struct

from proctor._config.options import Layer
from proctor._config.plans import Plan, read_plan
from proctor._config.table import Table
from proctor._model import kinds
from proctor._model.errors import UsageError, hint, show
from proctor._store.files import decode, read_limited
from proctor._store.runs import project_root

FORMAT_VERSION = 1

LARGEST_FILE = 4 * 2**20
_MOST_KEY_PARTS = 100  # tomllib's time and memory grow with the square of this
_DEEP_KEY = rf"""(?:\.[ \t]*(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*){{{_MOST_KEY_PARTS}}}"""


class SettingsFile(Struct, frozen=True):
    path: Path | None = None
    options: Layer = {}
    profiles: dict[str, Layer] = {}
    plans: dict[str, Plan] = {}

    def profile_layers(self, name: str | None) -> list[Layer]:
        """A profile's options, after those of the profile that it names in turn."""
        chain: list[str] = []
        while name is not None:
            if name not in self.profiles:
                where = f"{self.path} has no such profile" if self.path else "there is no settings file"
                raise UsageError(f"profile {show(name)}: {where}{hint(name, self.profiles)}")
            if name in chain:
                raise UsageError(f"{self.path}: profiles name each other in a circle: {', '.join([*chain, name])}")
            chain.append(name)
            name = self.profiles[name].get("profile")
        return [self.profiles[each] for each in reversed(chain)]


def load_settings_file() -> SettingsFile:
    """The nearest settings, from the project's root up to the top of its repository. All of the file is checked."""
    table = _find()
    return _read(table) if table else SettingsFile()


def report_paths_despite_errors(profile: str | None) -> list[Layer]:
    """Where a file with a mistake in it sends its reports, as far as that can be told."""
    layers = []
    with contextlib.suppress(UsageError):
        if top := _find():
            name = profile or top.get("default-profile", kinds.text, None)
            for table in [top, *(each for key, each in top.named_tables("profile").items() if key == name)]:
                paths = {key: value for key, value in table.content.items() if key in ("json", "junitxml", "junit-xml")}
                layers.append(Table(table.file, table.place, paths).options())
    return layers


def _find() -> Table | None:
    root = project_root()
    for folder in (root, *root.parents):
        if table := _own_file(folder / "proctor.toml") or _tool_table(folder / "pyproject.toml"):
            return table
        if os.path.exists(folder / ".git"):
            break
    return None


def _own_file(path: Path) -> Table | None:
    if not os.path.lexists(path):
        return None
    table = Table(path, "", read_toml(path))
    if "tool" in table.content:
        raise table.error("[tool.proctor] is for pyproject.toml; here the keys stand at the top, without it")
    return table


def _tool_table(path: Path) -> Table | None:
    if not os.path.isfile(path) or "proctor" not in (text := _read_text(path)):
        return None  # saves most runs the import of a TOML parser
    tools = _parse(path, text).get("tool")
    if not isinstance(tools, dict) or "proctor" not in tools:
        return None
    return Table(path, "tool", tools).inner("proctor", tools["proctor"])


def read_toml(path: Path) -> dict[str, Any]:
    return _parse(path, _read_text(path))


def _read_text(path: Path) -> str:
    return decode(read_limited(path, LARGEST_FILE), str(path))


def _parse(path: Path, text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    text = text.replace("\r\n", "\n").replace("\r", "\n")
    for number, line in enumerate(text.split("\n"), 1):
        if line.count(".") >= _MOST_KEY_PARTS and re.search(_DEEP_KEY, line):
            raise UsageError(f"{path}: line {number}: a dotted key may have at most {_MOST_KEY_PARTS} parts")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None


def _read(top: Table) -> SettingsFile:
    version = top.get("version", kinds.count(1).read, FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise top.error(f"it is {version}, and this release reads {FORMAT_VERSION}; upgrade proctor", "version")
    # At the top, `profile` is either the tables of profiles or, as everywhere else, the name of one.
    has_profiles = isinstance(top.content.get("profile"), dict)
    options = top.options(["version", "plan", "default-profile", *["profile"] * has_profiles])
    if default := top.get("default-profile", kinds.filled_text, None):
        options["profile"] = default
    tables = top.named_tables("profile") if has_profiles else {}
    profiles = {name: table.options() for name, table in tables.items()}
    plans = {name: read_plan(name, table) for name, table in top.named_tables("plan").items()}

    places = [(top, options), *((tables[name], layer) for name, layer in profiles.items())]
    for plan in plans.values():
        places += [(plan.table, plan.options), *((step.table, step.options) for step in plan.steps)]
    for table, layer in places:
        if (name := layer.get("profile")) is not None and name not in profiles:
            raise table.error(f"there is no profile {show(name)}{hint(name, profiles)}")
    return SettingsFile(top.file, options, profiles, plans)
