"""`proctor plan`."""

import dataclasses
import os
import shlex
import sys
from dataclasses import dataclass, field

from msgspec.structs import replace

from proctor._cli.running import reports_even_on_error
from proctor._config.command_line import HELP, split_options, unknown_option
from proctor._config.file import SettingsFile, load_settings_file
from proctor._config.options import Layer
from proctor._config.plans import Plan
from proctor._config.resolve import for_a_command, resolve
from proctor._model.errors import UsageError
from proctor._plan.agenda import Agenda
from proctor._plan.conduct import conduct
from proctor._plan.planning import choose_plan, plan_agenda
from proctor._plan.preflight import check_agenda
from proctor._report.terminal.console import Terminal
from proctor._store.runs import load_run

_ABOUT = "Run the steps of a plan in the settings file as one run. The name may be left out where there is one plan."
_OWN_OPTIONS = {
    "--full": "Run the optional steps too.",
    "--only STEP": "Run just this step, optional or not. May be repeated.",
    "--dry-run": "Check the plan and list its steps; run nothing.",
}
_OF_THE_WHOLE_PLAN = ("deadline", "repeat", "until_fail")  # --like takes options step by step


@dataclass
class _Request:
    name: str | None = None
    full: bool = False
    only: list[str] = field(default_factory=list)


def main(args: list[str]) -> int:
    if any(word in HELP for word in args):
        from proctor._config.help import help_text

        print(help_text("proctor plan [OPTIONS] [PLAN]", _ABOUT, _OWN_OPTIONS.items()))
        return 0
    if "--dry-run" in args:
        agenda = _agenda([word for word in args if word != "--dry-run"], [])
        check_agenda(agenda)
        Terminal(sys.stdout).print("\n".join(_listing(agenda)))
        return 0
    with reports_even_on_error("plan", args, "unittest") as known_layers:
        return conduct(_agenda(args, known_layers))


def _agenda(args: list[str], known_layers: list[Layer]) -> Agenda:
    given, rest = split_options(args, "unittest")
    request = _read_request(rest)
    file = load_settings_file()
    plan = choose_plan(file, request.name)
    known_layers.append(plan.options)
    _enter(str(plan.table.file.parent))
    agenda = plan_agenda(file, plan, given, full=request.full, only=request.only)
    return _imitating(agenda, file, plan, given) if any(task.job.settings.like for task in agenda.tasks) else agenda


def _read_request(words: list[str]) -> _Request:
    request = _Request()
    left = iter(words)
    for word in left:
        name, equals, value = word.partition("=")
        if word == "--full":
            request.full = True
        elif name == "--only":
            request.only.append(value if equals else next(left, ""))
            if not request.only[-1]:
                raise UsageError("--only needs a value: --only STEP")
        elif word.startswith("-"):
            raise unknown_option(name, [each.split()[0] for each in _OWN_OPTIONS])
        elif request.name is None:
            request.name = word
        else:
            raise UsageError(f"one plan at a time: got {request.name!r} and {word!r}; to pick a step, use --only")
    return request


def _enter(folder: str) -> None:
    """A plan runs where it is written, so that it does the same from any folder of the project."""
    if folder != os.getcwd():
        os.chdir(folder)
        os.environ["PWD"] = folder


def _imitating(agenda: Agenda, file: SettingsFile, plan: Plan, given: Layer) -> Agenda:
    """Each step keeps its own arguments, and takes the rest from the step of its name in the other run."""
    from proctor._diagnose.like import choose_step, imitate_step

    tasks, preamble = [], []
    for task, step in zip(agenda.tasks, plan.steps, strict=True):
        job = task.job
        if job.settings.like and not task.skip_reason:
            summary = load_run(job.settings.like)
            same = [each for each in summary.steps if (each.name, each.state) == (job.name, "ran")]
            model = min(same, key=lambda each: each.exit_code == 0) if same else choose_step(summary, job.runner)
            like = imitate_step(summary, model, job.runner, job.args, given)
            layer = {key: value for key, value in like.layer.items() if key not in _OF_THE_WHOLE_PLAN}
            if not same:
                layer = {key: value for key, value in layer.items() if key in ("cpus", "load")}
            settings = resolve(plan.options, step.options, layer, given, file=file)
            settings = for_a_command(settings, step.options) if job.runner == "exec" else settings
            job = replace(job, settings=settings, hash_seed=like.hash_seed, random_seed=like.random_seed)
            job = replace(job, order=like.order if same else None)
            preamble += like.sentences if same else [f"That run has no step {job.name}: it takes only CPUs and seeds."]
        tasks.append(dataclasses.replace(task, job=job))
    return dataclasses.replace(agenda, tasks=tasks, preamble=list(dict.fromkeys(preamble)))


def _listing(agenda: Agenda) -> list[str]:
    whole = agenda.settings
    lines = [f"plan {agenda.plan}", *(f"  requires {text}" for text in whole.require)]
    lines += (f"  wipes {path}" for path in whole.wipe)
    for number, task in enumerate(agenda.tasks, 1):
        job = task.job
        lines.append(
            f"{number}. {job.name}: {shlex.join(job.args if job.runner == 'exec' else [job.runner, *job.args])}"
        )
        details = [f"skipped: {task.skip_reason}"] if task.skip_reason else []
        details += (f"requires {text}" for text in job.settings.require if text not in whole.require)
        details += (f"wipes {path}" for path in task.wipe)
        details += (f"must write {artifact.name}" for artifact in task.artifacts)
        details += ["stops the plan unless it is green"] * task.stop_on_failure
        lines += (f"     {detail}" for detail in details)
    return lines
