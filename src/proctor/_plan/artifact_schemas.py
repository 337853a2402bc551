"""Holds an artifact against its JSON Schema. A `$ref` may lead to another file, and never to the network."""

import json
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote, urlsplit

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from jsonschema_specifications import REGISTRY as META_SCHEMAS  # type: ignore[import-untyped]
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from proctor._model.errors import UsageError
from proctor._model.text import shorten

_LONGEST_MESSAGE = 300


def load_validator(path: Path) -> Validator:
    """Raises UsageError for a schema that is missing or unsound, or that refers to one that is."""
    _, dialect = _load_schema(path)
    registry: Registry[Any] = Registry(retrieve=_retrieve)  # type: ignore[call-arg]
    uri = path.resolve().as_uri()
    try:
        _follow_references(META_SCHEMAS.combine(registry).resolver().lookup(uri), set())
    except Unresolvable as error:
        reason = "it leads nowhere, or to the network, from which nothing is fetched"
        raise UsageError(f"{path}: the $ref {error.ref} cannot be followed: {reason}") from None
    return dialect({"$ref": uri}, registry=registry)


def fault_in(data: bytes, validator: Validator) -> str | None:
    """What is wrong with a document, as the end of a sentence about it."""
    try:
        error = best_match(validator.iter_errors(_parse(data)))
    except ValueError as problem:
        return f"is not JSON: {problem}"
    except (RecursionError, Unresolvable) as problem:
        return f"could not be held against its schema: {shorten(str(problem), _LONGEST_MESSAGE)}"
    return error and f"is against its schema at {error.json_path}: {shorten(error.message, _LONGEST_MESSAGE)}"


def _parse(data: bytes) -> Any:
    def refuse(name: str) -> NoReturn:
        raise ValueError(f"{name} is no JSON number")  # and NaN would pass every minimum and maximum

    return json.loads(data, parse_constant=refuse)


def _load_schema(path: Path) -> tuple[Any, type[Validator]]:
    try:
        schema = _parse(path.read_bytes())
        known = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
        dialect = validator_for(schema, default=Draft202012Validator) if known else Draft202012Validator
        dialect.check_schema(schema)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not JSON: {error}") from None
    except SchemaError as error:
        problem = shorten(error.message, _LONGEST_MESSAGE)
        raise UsageError(f"{path}: not a JSON Schema, at {error.json_path}: {problem}") from None
    return schema, dialect


def _retrieve(uri: str) -> Resource[Any]:
    parts = urlsplit(uri)
    if parts.scheme != "file" or parts.netloc:
        raise LookupError(uri)
    schema, _ = _load_schema(Path(unquote(parts.path, errors="surrogateescape")))
    return Resource.from_contents(schema, default_specification=DRAFT202012)


def _follow_references(resolved: Any, seen: set[int]) -> None:
    """A validator finds a broken `$ref` only when a document leads there, which may be hours into the plan."""

    def visit(resource: Resource[Any], resolver: Any) -> None:
        if id(resource.contents) in seen:
            return
        seen.add(id(resource.contents))
        if isinstance(resource.contents, dict) and isinstance(reference := resource.contents.get("$ref"), str):
            _follow_references(resolver.lookup(reference), seen)
        for inner in resource.subresources():
            visit(inner, resolver.in_subresource(inner))

    visit(Resource.from_contents(resolved.contents, default_specification=DRAFT202012), resolved.resolver)
