"""From a plan in the settings file to the request of a run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from proctor._config.file import SettingsFile
from proctor._config.options import Layer
from proctor._config.plans import Plan, PlanStep
from proctor._config.resolve import for_a_command, resolve
from proctor._model.errors import UsageError, hint, show
from proctor._model.job import Job
from proctor._model.settings import Settings
from proctor._plan.request import Rounds, RunRequest, Task

_OFF = ("", "0", "false")


def choose_plan(file: SettingsFile, name: str | None) -> Plan:
    if not file.plans:
        where = f"{file.path} has no plan" if file.path else "there is no settings file with a plan"
        raise UsageError(f"{where}; a plan's steps are written as [[plan.NAME.step]] in proctor.toml")
    if name is None and len(file.plans) > 1:
        raise UsageError(f"{file.path} has several plans; name one of {', '.join(file.plans)}")
    if name is not None and name not in file.plans:
        raise UsageError(f"{file.path} has no plan {show(name)}{hint(name, file.plans)}")
    return file.plans[name] if name is not None else next(iter(file.plans.values()))


def plan_request(
    file: SettingsFile, plan: Plan, given: Layer, *, full: bool, only: Sequence[str], **job_fields: Any
) -> RunRequest:
    """`given` is the command line's layer."""
    names = [step.name for step in plan.steps]
    chosen = {name for each in only for name in ([each] if each in names else each.split(","))}
    for name in sorted(chosen.difference(names)):
        raise UsageError(f"--only: plan {plan.name} has no step {show(name)}{hint(name, names)}")

    whole = resolve(plan.options, given, file=file)
    tasks = []
    for step in plan.steps:
        settings = resolve(plan.options, step.options, given, file=file)
        if step.runner == "exec":
            settings = for_a_command(settings, step.options)
        own_rounds = any(key in step.options and key not in given for key in ("repeat", "until_fail"))
        tasks.append(
            Task(
                Job(step.runner, step.args, settings, name=step.name, short_options=step.short_options, **job_fields),
                skip_reason=_not_chosen(step, full, chosen) or _switched_off(step, settings),
                stop_on_failure=step.stop_on_failure,
                rounds=Rounds.of(settings) if own_rounds or Rounds.of(settings) != Rounds.of(whole) else None,
                deadline=settings.deadline if settings.deadline != whole.deadline else 0.0,
                wipe=tuple(
                    path for path in settings.wipe if path not in whole.wipe or path in step.options.get("wipe", ())
                ),
                artifacts=step.artifacts,
                json=_own_report(settings.json, whole.json),
                junitxml=_own_report(settings.junitxml, whole.junitxml),
            )
        )
    return RunRequest("plan", whole, tasks, plan.name, f"{plan.table.file}: {plan.table.place}")


def _own_report(steps: str | None, plans: str | None) -> Path | None:
    return Path(steps) if steps and steps != plans else None


def _not_chosen(step: PlanStep, full: bool, only: set[str]) -> str:
    if only:
        return "" if step.name in only else "not named by --only"
    return f"optional: runs with --full, or --only {step.name}" if step.optional and not full else ""


def _switched_off(step: PlanStep, settings: Settings) -> str:
    def is_on(name: str) -> bool:
        return settings.env.get(name, os.environ.get(name, "")).strip().lower() not in _OFF

    if step.if_env and not is_on(step.if_env):
        return f"{step.if_env} is off (if-env)"
    if step.unless_env and is_on(step.unless_env):
        return f"{step.unless_env} is on (unless-env)"
    return ""
