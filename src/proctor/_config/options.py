"""The one table of running options. The command line, the settings file, --help and the JSON Schema all read it."""

import os
import re
from collections.abc import Callable
from typing import Any, get_args

from msgspec import Struct

from proctor._config import values
from proctor._config.conditions import anchor_condition, parse_condition
from proctor._config.overrides import LOCKS, OVERRIDES
from proctor._model import kinds
from proctor._model.errors import BadValue
from proctor._model.kinds import DURATION, FLAG, Kind
from proctor._model.settings import Isolation, LeakMode, RetryCause

Layer = dict[str, Any]  # a field of Settings -> its checked value, for the options that one place gives

# Among the items of an option that may be repeated, this one drops all that came before it, in any layer.
RESET = None


class Option(Struct, frozen=True):
    key: str  # in a settings file, and with dashes before it on the command line
    metavar: str  # empty for a flag
    kind: Kind
    help: str
    aliases: tuple[str, ...] = ()
    anchor: Callable[[str, str], str] | None = None  # makes the paths in a value absolute, given their folder
    subject: Callable[[str], str] | None = None  # if it may be repeated: gives the key by which items replace others

    @property
    def field(self) -> str:
        return {"n": "workers", "override": "overrides"}.get(self.key) or self.key.replace("-", "_")

    @property
    def spelling(self) -> str:
        return "-n" if self.key == "n" else f"--{self.key}"

    @property
    def negation(self) -> str | None:
        if self.metavar and not self.subject:
            return None
        return "--fork" if self.key == "no-fork" else f"--no-{self.key}"

    def read(self, value: object, folder: str) -> Any:
        """Check a value from the command line or a file. Relative paths start at `folder`. Raises BadValue."""
        if not self.subject:
            return self._read_one(value, folder)
        if isinstance(value, dict) and self.key == "env":
            value = [f"{values.variable(name)}={_variable_value(name, each)}" for name, each in value.items()]
        items = value if isinstance(value, list) else [value]
        return tuple(self._read_one(item, folder) for item in items) or (RESET,)

    def _read_one(self, value: object, folder: str) -> Any:
        checked = self.kind.read(value)
        return self.anchor(checked, folder) if self.anchor and checked is not None else checked


def _variable_value(name: str, value: object) -> str:
    if type(value) not in (str, int):
        raise BadValue(f"the value of {name} needs quotes")
    return values.word(value)


def _interpreter(name: str, folder: str) -> str:
    """A bare name is looked up on PATH later, as a shell would."""
    return values.path(name, folder) if os.path.dirname(name) else name


def _scheduler(name: str, folder: str) -> str:
    return name if re.search(r"://|:[0-9]+$", name) else values.path(name, folder)


def _report_path(name: str, folder: str) -> str:
    return values.path(os.path.expandvars(name), folder)  # pytest expands them in --junitxml


def _string(read: Callable[[Any], Any]) -> Kind:
    return Kind(read, {"type": "string"})


def _clearable(read: Callable[[Any], Any]) -> Kind:
    return _string(lambda value: None if value == "" else read(value))


def _typed(read: Callable[[Any], Any], *types: str) -> Kind:
    return Kind(read, {"anyOf": [{"type": each} for each in types]})


_NAME = _clearable(kinds.filled_text)
_WORKERS = Kind(values.workers, {"anyOf": [{"type": "integer", "minimum": 0}, {"enum": ["auto", "logical"]}]})
_DIST = Kind(values.dist, {"enum": ["load", "loadfile", "loadscope", "loadgroup", "worksteal", "no"]})

# fmt: off
GROUPS: dict[str, tuple[Option, ...]] = {
    "Clocks (90, 1.5s, 10m, 2h; 0 is no limit)": (
        Option("timeout", "TIME", DURATION, "For each of a test's setup, call and teardown, or a command (10m)."),
        Option("startup-timeout", "TIME", DURATION, "Until the runner is up, then for collecting each module (10m)."),
        Option("shutdown-timeout", "TIME", DURATION,
               "From the last teardown to the exit (10m for closing hooks and reports, then 1m)."),
        Option("deadline", "TIME", DURATION, "For the whole run (none)."),
        Option("grace", "TIME", DURATION, "To react to an interruption; then between TERM and KILL (2s)."),
    ),
    "Memory, leaks and retries": (
        Option("max-memory", "SIZE", kinds.MEMORY_LIMIT,
               "End a test whose processes use more memory than this, such as 2G (no limit)."),
        Option("leaks", "MODE", kinds.choice(get_args(LeakMode)),
               "What becomes of a process that outlasts its test: report (the default), kill, fail or keep."),
        Option("allow-leak", "REGEX", _string(values.leak_pattern),
               "A process whose command line matches is no leak. It is ended with the run.", subject=str),
        Option("retries", "N", kinds.count(), "Try a bad test again up to N times, each in a fresh process (0)."),
        Option("retry-on", "CAUSES", values.several(kinds.choice(get_args(RetryCause))),
               "What to retry, with commas: crash (the default), timeout, failure."),
        Option("retry-delay", "TIME", DURATION, "Wait this long before each retry (0)."),
        Option("fail-flaky", "", FLAG, "Make the run red if a test passed only on a retry."),
    ),
    "Workers": (
        Option("n", "N|auto", _WORKERS, "How many workers run the tests (0, serial).", aliases=("numprocesses",)),
        Option("dist", "MODE", _DIST, "What stays on one worker: load (nothing), loadfile, loadscope or loadgroup."),
        Option("isolate", "UNIT", kinds.choice(get_args(Isolation)),
               "Use a fresh process for each module or test: none (the default), module or test."),
        Option("preload", "MODULE", _clearable(values.module),
               "Import MODULE once, before workers and isolated processes are forked.", subject=str),
        Option("no-fork", "", FLAG, "Start each process anew instead of forking it."),
        Option("fast", "", FLAG, "Give up, for speed, a few guarantees that a rare suite relies on."),
        Option("private", "VAR", _clearable(values.variable),
               "Make VAR name a directory that is each worker's own.", subject=str),
        Option("gpus", "auto|ID,ID", values.optional(_typed(values.gpus, "string", "integer", "array")),
               "Devices to hand out through CUDA_VISIBLE_DEVICES."),
    ),
    "Evidence (status 10 if unmet)": (
        Option("require", "CONDITION", _clearable(kinds.text),
               "Check first: gpus>=2, cpus>=4, memory>=8G, command:NAME, env:NAME, import:PKG or import:PKG@DIR.",
               anchor=anchor_condition, subject=lambda text: parse_condition(text).subject),
        Option("min-ran", "N", kinds.count(), "At least N tests must run (1)."),
        Option("min-ran-per-module", "N", kinds.count(), "At least N tests of each module must run (0)."),
        Option("max-skipped", "N", values.optional(kinds.count()), "At most N tests may be skipped."),
        Option("forbid-skip", "REGEX", _string(values.regex), "No skip's reason may match REGEX.", subject=str),
    ),
    "A CI runner's conditions": (
        Option("cpus", "N|A-B|A,B", values.optional(_typed(values.cpus, "string", "integer", "array")),
               "Run on this many CPUs, or on these."),
        Option("load", "N", Kind(values.processes, kinds.count().schema),
               "Keep N busy processes beside the tests (0)."),
        Option("wipe", "PATH", _string(kinds.filled_text), "Remove PATH before each round.",
               anchor=values.path, subject=str),
        Option("env", "NAME=VALUE", _clearable(values.assignment), "Set a variable for the tests.", subject=str),
        Option("repeat", "N", kinds.count(1), "Run N rounds, with a log for each (1)."),
        Option("until-fail", "", FLAG, "Stop after the first round that is not green; without --repeat, no limit."),
        Option("recheck", "", FLAG, "Afterwards, run each bad test alone. The verdicts stand."),
        Option("like", "RUN", _NAME, "Take the arguments, options, CPU count, hash seed and order of RUN.",
               anchor=lambda run, folder: path if os.path.exists(path := values.path(run, folder)) else run),
        Option("timings", "", FLAG, "Print each test's wall time, CPU, wait for a CPU, live leaks and spans."),
    ),
    "Conditions inside the tests' process (not for exec)": (
        Option("unset-env", "NAME", _clearable(values.variable), "Remove a variable for the tests.", subject=str),
        Option("ulimit", "NAME=N", _clearable(values.resource_limit),
               "Set a soft limit, such as nofile=256, stack=1M or nproc=max.",
               subject=lambda item: item.partition("=")[0]),
        Option("pin-seed", "N", values.optional(Kind(values.seed, kinds.count().schema)),
               "Seed random and numpy with N, at the start and before each test."),
        Option("pin-date", "DATE", values.optional(_string(values.moment)),
               "Start Python's clock at this date or time, such as 2028-02-29 or 2027-12-31T23:59."),
        Option("switch-interval", "MICROSECONDS", values.optional(kinds.count(1)),
               "Switch between threads this often (5000). 1 brings races out."),
        Option("listing-order", "ORDER", values.optional(kinds.choice(("sorted", "reversed"))),
               "List folders by name, sorted or reversed, instead of as the file system does."),
    ),
    "Machines and reports": (
        Option("shard", "K/N", values.optional(_string(values.shard)), "Run share K of N, with K from 1."),
        Option("shard-by", "SUMMARY", _NAME, "Balance the shards by that run's durations.", anchor=values.path),
        Option("cluster", "ADDRESS|FILE", _NAME, "Run on a Dask cluster, given its scheduler or scheduler file.",
               anchor=_scheduler),
        Option("python", "PATH", _NAME, "The interpreter, or wrapper script, that runs the tests (proctor's own).",
               anchor=_interpreter),
        Option("json", "FILE", _NAME, "Write the summary.", anchor=_report_path),
        Option("junitxml", "FILE", _NAME, "Write a JUnit file.", aliases=("junit-xml",), anchor=_report_path),
        Option("profile", "NAME", _NAME, "Take options from [profile.NAME] in the settings file."),
    ),
}
# fmt: on

OPTIONS = tuple(option for group in GROUPS.values() for option in group)
FILE_OPTIONS = (
    Option("locks", "TABLE", LOCKS, "How many tests may hold each of these locks at once (1)."),
    Option("override", "TABLES", OVERRIDES, "Options for the tests whose id matches."),
)
BY_KEY = {key: option for option in OPTIONS + FILE_OPTIONS for key in (option.key, *option.aliases)}


def put(layer: Layer, option: Option, value: Any) -> None:
    """Add a checked value to the layer that is being read."""
    if option.key == "env":
        pairs = value.items() if isinstance(value, dict) else map(_pair, value)
        for name, text in pairs:
            layer["env"] = ({} if name is RESET else layer.get("env", {})) | {name: text}
    elif option.subject:
        layer[option.field] = layer.get(option.field, ()) + value
    else:
        layer[option.field] = value
    if option.key == "dist" and value is None:
        layer.setdefault("workers", 0)  # `--dist no` is serial, unless -n stands beside it


def _pair(assignment: str | None) -> tuple[str | None, str]:
    name, _, value = (assignment or "").partition("=")
    return name or RESET, value
