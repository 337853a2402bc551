"""Checks an artifact against its JSON Schema. A `$ref` may lead to another file, and never to the network."""

import json
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit
from urllib.request import url2pathname

import jsonschema_rs

from proctor._model.errors import UsageError
from proctor._model.text import shorten
from proctor._store.files import read_limited

_LONGEST_MESSAGE = 300
_LARGEST_SCHEMA = 2**24
_LARGEST_DOCUMENT = 2**28


def load_validator(path: Path) -> "jsonschema_rs.Validator":
    """Raises UsageError for a schema that is missing or invalid, or that refers to one that is."""
    try:
        return jsonschema_rs.validator_for(
            _load_schema(path), retriever=_retrieve, base_uri=path.resolve().as_uri(), validate_formats=False
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise UsageError(f"{path}: not a JSON Schema that can be used: {_message(error)}") from None


def fault_in(path: Path, validator: "jsonschema_rs.Validator") -> str | None:
    """What is wrong with a document, as the end of a sentence about it. Raises UsageError if it cannot be read."""
    try:
        validator.validate(_parse(read_limited(path, _LARGEST_DOCUMENT)))
    except jsonschema_rs.ValidationError as error:
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error.instance_path)
        return f"is against its schema at ${place}: {_message(error)}"
    except (ValueError, RecursionError) as error:
        return f"is not JSON: {error}"
    return None


def _message(error: Exception) -> str:
    return shorten(" ".join(getattr(error, "message", str(error)).split()), _LONGEST_MESSAGE)


def _parse(data: bytes) -> Any:
    def refuse(name: str) -> NoReturn:
        raise ValueError(f"{name} is no JSON number")  # and NaN would pass every minimum and maximum

    return json.loads(data, parse_constant=refuse)


def _load_schema(path: Path) -> Any:
    try:
        schema = _parse(read_limited(path, _LARGEST_SCHEMA))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not JSON: {error}") from None
    if not isinstance(schema, dict | bool):
        raise UsageError(f"{path}: not a JSON Schema, which is an object")
    if isinstance(schema, dict) and "://json-schema.org/draft" not in str(schema.get("$schema")):
        schema.pop("$schema", None)  # a dialect that would have to be fetched is read as the newest
    return schema


def _retrieve(uri: str) -> Any:
    """It replaces the library's own way to follow a `$ref`, which uses the network."""
    parts = urlsplit(uri)
    if parts.scheme != "file" or parts.netloc:
        raise LookupError("nothing is fetched from the network")
    return _load_schema(Path(url2pathname(parts.path)))
