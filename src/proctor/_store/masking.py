"""Removes secrets from text and from events. The record's one way in, `recorder.py`, uses it on everything."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from proctor._model import events
from proctor._model.secrets import (
    MASK,
    SECRET_OPTION,
    URL_PASSWORD,
    is_secret_name,
    masked,
    may_name_a_secret,
    secret_arguments,
)
from proctor._model.text import clean

E = TypeVar("E", bound=Struct)

_SHORTEST_SECRET = 6  # masking "1" or "true" wherever it occurs would ruin the text
_SHORTEST_FRAGMENT = 8  # of a secret that was cut short
_PLAIN_WORD = r"[A-Za-z][a-z_.-]{1,23}"  # a password such as "postgres" may also be a folder's or a test's name

# A secret option's value, in a shell's command line or in the repr of a list of arguments.
_OPTION_VALUE = rf"""((?<![\w-]){SECRET_OPTION}(?:=| +(?!-)|['"], (?!['"]-)))('[^'\n]+'|"[^"\n]+"|[^\s'"`]+)"""
_ASSIGNMENT = r"""((?<![\w-])[A-Z0-9_]{0,40}(?:PASSWORD|PASSWD|TOKEN|SECRET|_KEY)=)('[^'\n]+'|"[^"\n]+"|[^\s'"`]+)"""
_HEADER = r"""(?i)(\b(?:authorization: *(?:bearer|basic|token) +|x-[a-z-]{0,30}(?:key|token): *))([\w.~+/=-]{6,})"""
# In a URL's query or a database's connection string. A keyword argument in a traceback ends in a comma or a bracket.
_PARAMETER = r"""(?i)([?&][a-z_]{0,20}(?:token|secret|key)=|(?<![\w-])password=)([^\s'"`,()&;]+)(?=[\s'"`;&]|$)"""
_ADD_MASK = r"(?m)^([ \t]*::add-mask::)(.+)"  # how a program tells GitHub Actions of a secret
_CUT = r"( \[\.\.\. [\d,]+ characters left out \.\.\.\] |\.\.\.)"  # where proctor or pytest shortened a text

# Fields that hold a digest or one of proctor's own words, which a reader of the record must find unchanged.
_FIXED_FIELDS = frozenset(
    {"verdict", "phase", "kind", "stall", "runner", "state", "worker", "signal", "what", "format", "version"}
    | {"leaks", "retry_on", "dist", "isolate", "workers", "gpus", "until", "hash_seed", "selection", "sha256"}
    | {"commit"}
)
# Fields that name a test, a step or a file.
_NAME_FIELDS = frozenset(
    {"id", "module", "subject", "step", "name", "plan", "file", "root", "cwd", "log", "path", "kept", "variables"}
    | {"branch"}
)


class Masker:
    """Knows the values of secret variables and arguments, and what a password in a URL or a command looks like."""

    def __init__(self, variables: Mapping[str, str], args: Sequence[str] = ()) -> None:
        self._values: set[str] = set()
        self._forms: list[str] = []  # every spelling of every value, the longest first
        self._forms_in_names: list[str] = []
        self._forms_in_parameters: list[str] = []
        self.add(variables, args)

    def add(self, variables: Mapping[str, str], args: Sequence[str] = (), by_a_test: bool = False) -> None:
        """A plain word that a test sets is likely a made-up value among its parameters, and stays in its id."""
        values = {value for name, value in variables.items() if is_secret_name(name)}
        values.update(value for _, value in _secret_arguments(args))
        values.update(found[2] for text in (*variables.values(), *args) for found in URL_PASSWORD.finditer(text))
        self._learn(values, by_a_test)

    @property
    def known(self) -> int:
        """How many secrets it has learnt."""
        return len(self._values)

    def _learn(self, values: set[str], by_a_test: bool = True) -> None:
        new = {value for value in values - self._values if len(value) >= _SHORTEST_SECRET and not _is_path(value)}
        if new:
            self._values |= new
            forms = {form for value in new for form in _spellings(value) if len(form) >= _SHORTEST_SECRET}
            unusual = {form for form in forms if not re.fullmatch(_PLAIN_WORD, form)}
            for known, more in (
                (self._forms, forms),
                (self._forms_in_names, unusual),
                (self._forms_in_parameters, unusual if by_a_test else forms),
            ):
                known[:] = sorted(more.union(known), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        """The text without secrets, and fit to be encoded."""
        if "::add-mask::" in text:
            self._learn({value.strip() for _, value in re.findall(_ADD_MASK, text)})
            text = re.sub(_ADD_MASK, rf"\1{MASK}", text)
        text = _replace(self._without_fragments(text) if "..." in text else text, self._forms)
        if "://" in text:
            text = URL_PASSWORD.sub(rf"\1{MASK}", text)
        if may_name_a_secret(text):
            for sign, pattern in (("-", _OPTION_VALUE), ("=", _ASSIGNMENT), ("=", _PARAMETER), (":", _HEADER)):
                text = re.sub(pattern, _mask_value, text) if sign in text else text
        return clean(text)

    def name(self, name: str) -> str:
        """A test's id or a path. These come from the project's source, so only known secrets are looked for."""
        head, bracket, parameters = name.partition("[")
        return clean(_replace(head, self._forms_in_names) + bracket + _replace(parameters, self._forms_in_parameters))

    def arguments(self, args: Sequence[str]) -> list[str]:
        """A command line. Here a secret is known by its place, however short it is."""
        secrets = dict(_secret_arguments(args))
        shown = []
        for index, word in enumerate(args):
            if index in secrets:
                word = word.removesuffix(secrets[index]) + MASK
            shown.append(self.name(word) if os.path.exists(word.partition("::")[0]) else self(word))
        return shown

    def may_be_in(self, text: str) -> bool:
        return any(form in text for form in self._forms)

    def _without_fragments(self, text: str) -> str:
        """pytest shows a long value as its start, three dots and its end."""
        parts = re.split(_CUT, text)
        for form in self._forms:
            start, end = form[:_SHORTEST_FRAGMENT], form[-_SHORTEST_FRAGMENT:]
            if len(form) <= _SHORTEST_FRAGMENT or (start not in text and end not in text):
                continue
            for cut in range(1, len(parts), 2):
                before, found, rest = parts[cut - 1].rpartition(start)
                if found and form.startswith(found + rest):
                    parts[cut - 1] = before + MASK
                rest, found, after = parts[cut + 1].partition(end)
                if found and form.endswith(rest + found):
                    parts[cut + 1] = MASK + after
        return "".join(parts)


def _is_path(value: str) -> bool:
    """SSH_AUTH_SOCK and GOOGLE_APPLICATION_CREDENTIALS say where a secret is, and are none themselves."""
    return bool(os.path.dirname(value)) and os.path.exists(value)


def _secret_arguments(args: Sequence[str]) -> Iterator[tuple[int, str]]:
    """In `--skip-auth tests`, the option is a flag and the word after it is a path."""
    for index, value in secret_arguments(args):
        if not (_is_path(value) or (value == args[index] and os.path.exists(value.partition("::")[0]))):
            yield index, value


def _spellings(value: str) -> Iterator[str]:
    """As it is, line by line, and as Python, pytest's ids, JSON, a shell and a URL escape it."""
    for text in {value, *(line.strip() for line in value.splitlines())}:
        yield text
        if not re.fullmatch(r"[\w.-]*", text, re.ASCII):
            from urllib.parse import quote, unquote

            yield from (repr(text)[1:-1], text.encode("unicode_escape").decode(), json.dumps(text)[1:-1], clean(text))
            yield from (text.replace("'", "'\"'\"'"), quote(text, safe="", errors="replace"), unquote(text))


def _replace(text: str, forms: list[str]) -> str:
    for form in forms:
        text = text.replace(form, MASK)
    return text


def _mask_value(found: re.Match[str]) -> str:
    quote = found[2][0] if found[2][0] in "'\"" else ""
    return f"{found[1]}{quote}{MASK}{quote}"


class EventMasker:
    """Makes masked copies of one run's events, which it must be given in order."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._masked_ids: dict[str, str] = {}  # only those that masking changes
        self.real_ids: dict[str, str] = {}  # the reverse
        self._id_is_command = False

    def __call__(self, event: E) -> E:
        """The event itself, where there is nothing to mask."""
        if isinstance(event, events.StepStarted):
            self._id_is_command = event.step.runner == "exec" and event.step.name is None
        if not isinstance(event, events.Selected):
            return self._struct(event)
        everything = "".join(name + module for name, module in event.tests)
        if not self._id_is_command and clean(everything) == everything and not self._masker.may_be_in(everything):
            return event
        return replace(event, tests=[(self._id(name), self._masker.name(module)) for name, module in event.tests])

    def _id(self, real: str) -> str:
        """Tests whose ids differ only in a secret are numbered, so that they stay different tests."""
        if real in self._masked_ids:
            return self._masked_ids[real]
        shown = unique = self._masker(real) if self._id_is_command else self._masker.name(real)
        if shown != real:
            if shown in self.real_ids:
                stem = shown.removesuffix("]")
                unique = f"{stem}#{len(self.real_ids) + 1}{shown[len(stem) :]}"
            self._masked_ids[real], self.real_ids[unique] = unique, real
        return unique

    def _struct(self, struct: E) -> E:
        changes = {}
        for field in struct.__struct_fields__:
            value = getattr(struct, field)
            if value and field not in _FIXED_FIELDS and (safe := self._value(field, value)) != value:
                changes[field] = safe
        return replace(struct, **changes) if changes else struct

    def _value(self, field: str, value: Any) -> Any:
        if isinstance(value, str):
            if field in _NAME_FIELDS and not (field == "name" and " " in value):  # an activity's name may be a command
                return self._masked_ids.get(value) or self._masker.name(value)
            return self._masker(value)
        if isinstance(value, Struct):
            return self._struct(value)
        if field == "args":
            return self._masker.arguments(value)
        if isinstance(value, list | tuple):
            return type(value)(self._value(field, each) for each in value)
        if isinstance(value, dict):
            items = (masked(value) if field == "env" else value).items()
            return {self._masker.name(key): self._value(field, each) for key, each in items}
        return value
