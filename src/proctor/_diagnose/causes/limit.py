"""`limit`: the test needs more of a resource than its limit allows."""

import random
from collections.abc import Iterable

from proctor._agent.experiments import limits
from proctor._config.options import Layer
from proctor._diagnose.causes.base import Cause, Clues, Probe
from proctor._diagnose.setup import Condition

_RESOURCES = {
    "nofile": "open files",
    "nproc": "processes",
    "as": "address space",
    "data": "data",
    "stack": "the stack",
    "fsize": "a file's size",
    "memlock": "locked memory",
}
_FEW_FILES = 256  # the default on macOS


def _limited(item: str) -> Condition:
    name, _, value = item.partition("=")
    words = f"with the limit on {_RESOURCES[name]} {'at its highest' if value == 'max' else f'at {value}'}"
    return Condition("limit", words, {"ulimit": (item,)}, subject=name)


def _few_files() -> list[Condition]:
    return [_limited(f"nofile={_FEW_FILES}")] if limits.current().get("nofile", 0) > _FEW_FILES else []


class Limit(Cause):
    name = "limit"
    varied = "other resource limits"

    def conditions_in(self, options: Layer) -> Iterable[Condition]:
        return map(_limited, options.get("ulimit", ()))

    def for_a_suite(self, cpus: int, draw: random.Random) -> Iterable[Condition]:
        return _few_files()

    def to_fail(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes(_few_files())

    def to_pass(self, clues: Clues) -> Iterable[Probe]:
        return [Probe(clues.start.plus(*(_limited(f"{name}=max") for name in limits.current() if name != "stack")))]
