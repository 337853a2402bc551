"""A table of the settings file that knows its place, so that each mistake is reported where it stands."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from proctor._config.options import BY_KEY, Layer, put
from proctor._model.errors import BadValue, UsageError, hint, show

T = TypeVar("T")


class Table(Struct, frozen=True):
    file: Path
    place: str  # "plan.ci"; empty at the top of proctor.toml
    content: dict[str, Any]

    def error(self, problem: str, key: str = "") -> UsageError:
        return UsageError(": ".join(part for part in (str(self.file), self.place, key, problem) if part))

    def get(self, key: str, read: Callable[[Any], T], default: T) -> T:
        try:
            return read(self.content[key]) if key in self.content else default
        except BadValue as error:
            raise self.error(str(error), key) from None

    def inner(self, name: str, content: object) -> "Table":
        table = Table(self.file, f"{self.place}.{name}".removeprefix("."), content if isinstance(content, dict) else {})
        if not isinstance(content, dict):
            raise table.error(f"{show(content)} is not a table")
        return table

    def named_tables(self, key: str) -> dict[str, "Table"]:
        """The tables [key.NAME]."""
        outer = self.inner(key, self.content.get(key, {}))
        for name, content in outer.content.items():
            if not isinstance(content, dict):
                raise outer.error(f"each {key} is a table with a name, such as [{outer.place}.ci]", name)
        return {name: outer.inner(name, content) for name, content in outer.content.items()}

    def allow_only(self, keys: Iterable[str]) -> None:
        keys = list(keys)
        for key in self.content:
            if key not in keys:
                raise self.error(f"unknown key {show(key)}{hint(key, keys)}")

    def options(self, other_keys: Iterable[str] = ()) -> Layer:
        """The running options that it gives. Any key that is neither one nor among `other_keys` is a mistake."""
        other_keys = set(other_keys)
        self.allow_only([*BY_KEY, *other_keys])
        layer: Layer = {}
        for key, value in self.content.items():
            if key not in other_keys:
                try:
                    put(layer, BY_KEY[key], BY_KEY[key].read(value, str(self.file.parent)))
                except BadValue as error:
                    raise self.error(str(error), key) from None
        return layer
