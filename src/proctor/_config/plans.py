"""Plans, as the settings file gives them."""

from pathlib import Path

from msgspec import Struct

from proctor._config import values
from proctor._config.command_line import short_options, split_options
from proctor._config.options import OPTIONS, Layer, put
from proctor._config.table import Table
from proctor._model import kinds
from proctor._model.errors import BadValue, UsageError, show
from proctor._model.kinds import Kind
from proctor._model.summary import Runner

RUNNERS: dict[str, Runner] = {"exec": "exec", "run": "pytest", "unittest": "unittest"}


class WantedArtifact(Struct, frozen=True):
    name: str  # its path as the plan spells it
    path: Path
    schema: Path | None


class PlanStep(Struct, frozen=True):
    table: Table
    name: str
    runner: Runner
    args: list[str]
    short_options: tuple[str, ...]
    options: Layer
    if_env: str | None
    unless_env: str | None
    optional: bool
    stop_on_failure: bool
    artifacts: list[WantedArtifact]


class Plan(Struct, frozen=True):
    table: Table
    name: str
    options: Layer
    steps: list[PlanStep]


def _arguments(value: object) -> list[str]:
    if not isinstance(value, list):
        raise BadValue(f'{show(value)} is not an array; give one string an argument, like ["make", "-j2"]')
    return [values.word(each) for each in value]


def _array(value: object) -> list[object]:
    if not isinstance(value, list):
        raise BadValue(f'{show(value)} is not an array, such as [{{ path = "out.json" }}]')
    return value


_STRING = kinds.TEXT.schema
_ARGUMENTS = Kind(_arguments, {"type": "array", "items": {"type": ["string", "integer"]}})
_ARTIFACT = {
    "type": "object",
    "properties": {"path": _STRING, "json-schema": _STRING},
    "required": ["path"],
    "additionalProperties": False,
}

# The keys that a step has besides the running options, and what each is for.
STEP_KEYS: dict[str, tuple[Kind, str]] = {
    "name": (kinds.TEXT, "The step's name, and the test id of an exec step."),
    "exec": (_ARGUMENTS, "The arguments of `proctor exec`: a command."),
    "run": (_ARGUMENTS, "The arguments of `proctor run`."),
    "unittest": (_ARGUMENTS, "The arguments of `proctor unittest`."),
    "if-env": (Kind(values.variable, _STRING), "Run only if this variable is on: not unset, empty, 0 or false."),
    "unless-env": (Kind(values.variable, _STRING), "Skip the step if this variable is on."),
    "optional": (kinds.FLAG, "Run only with --full, or when --only names it."),
    "stop-on-failure": (kinds.FLAG, "Run no later step unless this one is green."),
    "artifacts": (
        Kind(_array, {"type": "array", "items": {"anyOf": [_STRING, _ARTIFACT]}}),
        "Files that the step must write. They are kept with the run.",
    ),
}


def read_plan(name: str, table: Table) -> Plan:
    options = table.options(["step"])
    found = table.content.get("step")
    if not isinstance(found, list) or not found:
        raise table.error(f"a plan needs steps, each under [[{table.place}.step]] (with double brackets)")
    steps: list[PlanStep] = []
    for number, content in enumerate(found, 1):
        title = f" ({show(content['name'])})" if isinstance(content, dict) and "name" in content else ""
        step = _read_step(table.inner(f"step {number}{title}", content))
        if any(step.name == earlier.name for earlier in steps):
            raise step.table.error("an earlier step has the same name")
        steps.append(step)
    return Plan(table, name, options, steps)


def _read_step(table: Table) -> PlanStep:
    options = table.options(STEP_KEYS)
    own = {key: table.get(key, kind.read, None) for key, (kind, _) in STEP_KEYS.items() if key in table.content}
    if "name" not in own:
        raise table.error("a step needs a name")
    commands = [key for key in RUNNERS if key in own]
    if len(commands) != 1:
        raise table.error(f"a step needs one of exec, run and unittest, and has {' and '.join(commands) or 'none'}")
    (command,) = commands
    try:
        inline, args = split_options(own[command] or [], RUNNERS[command], str(table.file.parent))
    except UsageError as error:
        raise table.error(str(error), command) from None
    if command == "exec" and not (args and args[0]):
        raise table.error("it names no command", command)
    for option in OPTIONS:
        if option.field in inline:
            put(options, option, inline[option.field])
    return PlanStep(
        table=table,
        name=str(own["name"]),
        runner=RUNNERS[command],
        args=args,
        short_options=short_options(own[command] or []) if command == "run" else (),
        options=options,
        if_env=own.get("if-env"),
        unless_env=own.get("unless-env"),
        optional=bool(own.get("optional")),
        stop_on_failure=bool(own.get("stop-on-failure")),
        artifacts=[
            _read_artifact(table.inner(f"artifacts {number}", {"path": each} if isinstance(each, str) else each))
            for number, each in enumerate(own.get("artifacts") or [], 1)
        ],
    )


def _read_artifact(table: Table) -> WantedArtifact:
    def path(value: object) -> Path:
        return Path(values.path(value, str(table.file.parent)))

    table.allow_only(["path", "json-schema"])
    if (file := table.get("path", path, None)) is None:
        raise table.error("an artifact needs a path")
    return WantedArtifact(table.content["path"], file, table.get("json-schema", path, None))
