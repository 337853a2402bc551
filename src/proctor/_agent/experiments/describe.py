"""Shows a value without calling the user's `__repr__`, and without its secrets."""

from __future__ import annotations

import itertools
import os
import re
import types
from typing import Any

from .places import ABSENT, SEQUENCES, class_field, is_plain

_MASK = "***"
_MOST_ITEMS = 6
_LONGEST_TEXT = 120
_SHORTEST_SECRET = 6
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)[^/\s]{1,500}(?=@)")


class Describer:
    def __init__(self, secret_name: str) -> None:
        """`secret_name` is the pattern that finds a secret's name, once that is in upper case."""
        self._secret_name = re.compile(secret_name)
        self._secrets: set[str] = set()

    def learn_secrets(self) -> None:
        """A test may have copied a variable's value to a place with an innocent name."""
        variables = os.environ.copy().items()
        self._secrets |= {text for name, text in variables if self._is_secret(name) and len(text) >= _SHORTEST_SECRET}

    def _is_secret(self, name: object) -> bool:
        return type(name) is str and any(map(self._secret_name.search, re.findall(r"\w+", name.upper())))

    def show(self, value: Any, name: object = "", depth: int = 2) -> str:
        cls = type(value)
        if value is ABSENT:
            return "(absent)"
        if value is None or cls is bool:
            return repr(value)
        if self._is_secret(name) and (is_plain(value) or issubclass(cls, (dict, tuple, *SEQUENCES))):
            return _MASK
        if cls is str or cls is bytes:
            return repr(self._text(value)) if cls is str else f"b{self._text(value.decode('latin-1'))!a}"
        if is_plain(value) and (cls is not int or value.bit_length() < 256):
            return repr(value)
        if issubclass(cls, dict):
            pairs = (f"{self.show(k, depth=0)}: {self.show(v, k, depth - 1)}" for k, v in dict.items(value))
            return f"{{{_some(pairs, dict.__len__(value), depth)}}}"
        for base, brackets in ((list, "[]"), (tuple, "()"), (set, "{}"), (frozenset, "{}")):
            if issubclass(cls, base):
                items = (self.show(item, depth=depth - 1) for item in base.__iter__(value))
                return brackets[0] + _some(items, base.__len__(value), depth) + brackets[1]
        if cls is types.FunctionType or cls is types.BuiltinFunctionType:
            return f"<function {value.__qualname__}>"
        if issubclass(cls, type):
            return f"<class {class_field(value, '__qualname__')}>"
        return f"<{class_field(cls, '__qualname__')}>"

    def _text(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, _MASK)
        text = _URL_PASSWORD.sub(rf"\1{_MASK}", text[:10_000])
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."


def _some(items: Any, count: int, depth: int) -> str:
    shown = list(itertools.islice(items, _MOST_ITEMS if depth > 0 else 0))
    return ", ".join([*shown, *([f"... {count:,} in all"] if count > len(shown) else [])])
