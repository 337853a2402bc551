"""`--require`: checks each condition on this machine, and says what was found."""

import os
from pathlib import Path

from msgspec import Struct

from proctor._config.conditions import Condition
from proctor._model.cpus import choose_cpus
from proctor._model.job import Job
from proctor._model.settings import Settings
from proctor._model.summary import Incident
from proctor._model.text import clean, plural, shorten
from proctor._os import gpus, machine
from proctor._os.files import find_program
from proctor._plan.imports import Imported


class Finding(Struct, frozen=True):
    condition: Condition
    met: bool
    found: str
    incident: Incident | None = None  # if the check itself hung or crashed

    def __str__(self) -> str:
        return clean(f"requires {self.condition.text}: {'met' if self.met else 'NOT MET'}, {self.found}")


def judge_machine(condition: Condition, settings: Settings) -> Finding:
    return Finding(condition, *_CHECKS[condition.kind](condition, settings))


def judge_import(condition: Condition, imported: Imported) -> Finding:
    return Finding(condition, *_import(condition, imported), imported.incident)


def cache_key(condition: Condition, job: Job) -> object:
    """What the answer depends on, so that a plan asks again only for a step that differs in it."""
    settings = job.settings
    runner = (job.runner, job.args, settings.python) if condition.kind == "import" else None
    return condition, settings.env, settings.cpus, settings.gpus, runner


def list_gpus(settings: Settings) -> list[str]:
    """The devices that the tests can see, each as "index: name"."""
    return [f"{gpu.index}: {gpu.name}" for gpu in gpus.visible_gpus({**os.environ, **settings.env})]


def _gpus(condition: Condition, settings: Settings) -> tuple[bool, str]:
    env = {**os.environ, **settings.env}
    count = len(gpus.visible_gpus(env))
    found = f"found {plural(count, 'GPU')}"
    if limits := [f"{name}={env[name]!r}" for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES") if name in env]:
        found += f" within {' and '.join(limits)}"
    elif not count:
        found += " (no driver is installed, or it lists none)"
    if isinstance(settings.gpus, tuple) and (given := len(gpus.resolve(settings.gpus, env) or ())) < count:
        count = given
        found += f", of which --gpus {','.join(settings.gpus)} hands out {count}"
    return count >= condition.least, found


def _cpus(condition: Condition, settings: Settings) -> tuple[bool, str]:
    count, chosen = machine.usable_cpus(), choose_cpus(settings.cpus, machine.allowed_cpus())
    if chosen and len(chosen) < count:
        return len(chosen) >= condition.least, f"--cpus leaves {plural(len(chosen), 'CPU')}"
    return count >= condition.least, f"found {plural(count, 'usable CPU')}"


def _memory(condition: Condition, settings: Settings) -> tuple[bool, str]:
    size = machine.usable_memory()
    return size >= condition.least, f"found {size * 100 // 2**30 / 100}G"  # rounded down, never up to the limit


def _command(condition: Condition, settings: Settings) -> tuple[bool, str]:
    if path := find_program(condition.name, settings.env.get("PATH")):
        return True, f"found {path}"
    return False, "it is no executable file" if os.path.dirname(condition.name) else "it is not on PATH"


def _variable(condition: Condition, settings: Settings) -> tuple[bool, str]:
    value = settings.env.get(condition.name, os.environ.get(condition.name))
    if value or condition.name in settings.private:
        return True, "it is set"
    return False, "it is not set" if value is None else "it is empty"  # CI gives a missing secret as ""


_CHECKS = {"gpus": _gpus, "cpus": _cpus, "memory": _memory, "command": _command, "env": _variable}


def _import(condition: Condition, imported: Imported) -> tuple[bool, str]:
    if imported.incident:
        return False, "the import hung" if imported.incident.kind == "timeout" else "the import crashed"
    if imported.error:
        return False, f"the import raised {shorten(' '.join(imported.error.split()), 500)}"
    origin = ", ".join(imported.places) or "a module without a file"
    if imported.places and all(map(os.path.isdir, imported.places)):
        origin += " (a namespace package: it has no __init__.py)"
    if not condition.folder:
        return True, f"the tests import {origin}"
    folder = Path(os.path.realpath(condition.folder))
    places = [Path(os.path.realpath(each)) for each in imported.places]
    if not os.path.exists(folder):
        return False, f"{folder} does not exist, and the tests import {origin}"
    if not places or not all(place.is_relative_to(folder) for place in places):
        return False, f"the tests import {origin}, which lies outside {folder} and shadows any copy there"
    for parent in places[0].parents:
        if folder in parent.parents and os.path.exists(parent / "pyvenv.cfg"):
            return False, f"the tests import {origin}, a copy installed in {parent}, which shadows that of {folder}"
    return True, f"the tests import {origin}"
