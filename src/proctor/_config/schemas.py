"""The published JSON Schemas, generated from the types and from the table of options."""

import msgspec

from proctor._config.file import FORMAT_VERSION
from proctor._config.options import BY_KEY, Option
from proctor._config.plans import RUNNERS, STEP_KEYS
from proctor._model.kinds import JsonSchema
from proctor._model.summary import SCHEMA, VERDICTS, Summary

_DIALECT = "https://json-schema.org/draft/2020-12/schema"

# These have defaults in the types, yet are always written, and readers may count on them.
_PROMISED = {
    "Summary": ["schema", "exit_code", "counts", "tests", "incidents"],
    "TestResult": ["id", "verdict", "flaky", "attempts", "step", "round"],
    "Attempt": ["verdict", "phase", "worker", "pid", "signal", "duration"],
    "Incident": ["kind", "phase", "subject", "detail"],
}


def summary_schema() -> JsonSchema:
    """Unknown fields are allowed, since later releases may add some."""
    _, types = msgspec.json.schema_components([Summary])
    for name, fields in _PROMISED.items():
        types[name]["required"] = fields
    top = types.pop("Summary")
    top["properties"]["schema"] = {"const": SCHEMA}
    counts = {verdict: {"type": "integer", "minimum": 0} for verdict in VERDICTS}
    top["properties"]["counts"] = {"type": "object", "properties": counts, "required": list(VERDICTS)}
    return {"$schema": _DIALECT, **top, "title": SCHEMA, "$defs": types}


def settings_schema() -> JsonSchema:
    """Of proctor.toml, and of the table [tool.proctor]."""
    options = {key: _option_schema(option) for key, option in BY_KEY.items()}
    shared = {key: {"$ref": f"#/$defs/{key}"} for key in options}

    def table(**more: JsonSchema) -> JsonSchema:
        return {"type": "object", "properties": shared | more, "additionalProperties": False}

    step = table(**{key: kind.schema | {"description": about} for key, (kind, about) in STEP_KEYS.items()})
    step |= {"required": ["name"], "oneOf": [{"required": [key]} for key in RUNNERS]}
    plan = table(step={"type": "array", "minItems": 1, "items": step}) | {"required": ["step"]}
    top = table(
        version={"const": FORMAT_VERSION, "description": "The version of this format."},
        profile={"type": "object", "additionalProperties": table(), "description": "Named sets of options."},
        plan={"type": "object", "additionalProperties": plan, "description": "Named lists of steps."},
    )
    top["properties"]["default-profile"] = {"type": "string", "description": "The profile to use if none is named."}
    return {"$schema": _DIALECT, "title": "proctor's settings", **top, "$defs": options}


def _option_schema(option: Option) -> JsonSchema:
    if not option.subject:
        return option.kind.schema | {"description": option.help}
    forms = [option.kind.schema, {"type": "array", "items": option.kind.schema}]
    if option.key == "env":
        forms.append({"type": "object", "additionalProperties": {"type": ["string", "integer"]}})
    return {"anyOf": forms, "description": option.help}
