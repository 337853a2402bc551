"""`proctor plan`."""

import os
import sys
from typing import Any

from msgspec.structs import replace

from proctor._caller.coverage import measuring
from proctor._cli.arguments import Parser
from proctor._cli.help import print_help
from proctor._cli.running import placed, reports_even_on_error
from proctor._config.command_line import HELP, split_options, unknown_option
from proctor._config.file import SettingsFile, load_settings_file
from proctor._config.options import Layer
from proctor._config.plans import Plan
from proctor._config.resolve import for_a_command, resolve
from proctor._model.errors import UsageError
from proctor._os import shell
from proctor._plan.planning import choose_plan, plan_request
from proctor._plan.preflight import check_request
from proctor._plan.request import RunRequest
from proctor._plan.supervise import supervise
from proctor._report.terminal.console import Terminal
from proctor._store.runs import load_run

_ABOUT = "Run the steps of a plan in the settings file as one run. The name may be left out where there is one plan."
_OWN_OPTIONS = {
    "--full": "Run the optional steps too.",
    "--only STEP": "Run just this step, optional or not. May be repeated.",
    "--dry-run": "Check the plan and list its steps; run nothing.",
}
_OF_THE_WHOLE_PLAN = ("deadline", "repeat", "until_fail")  # --like copies options to single steps, and so not these


def main(args: list[str]) -> int:
    if any(word in HELP for word in args):
        return print_help("proctor plan [OPTIONS] [PLAN]", _ABOUT, _OWN_OPTIONS.items())
    if "--dry-run" in args:
        request = _request([word for word in args if word != "--dry-run"], [])
        check_request(request)
        Terminal(sys.stdout).print("\n".join(_listing(request)))
        return 0
    with reports_even_on_error("plan", args, "unittest") as known_layers, measuring() as coverage:
        return supervise(placed(_request(args, known_layers, coverage=coverage)))


def _request(args: list[str], known_layers: list[Layer], **job_fields: Any) -> RunRequest:
    given, rest = split_options(args, "unittest")
    parser = Parser("proctor plan")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--only", action="append", default=[])
    own, names = parser.parse_known_args(rest)
    for word in names:
        if word.startswith("-"):
            raise unknown_option(word.partition("=")[0], [each.split()[0] for each in _OWN_OPTIONS])
    if names[1:]:
        raise UsageError(f"one plan at a time: got {names[0]!r} and {names[1]!r}; to pick a step, use --only")
    file = load_settings_file()
    plan = choose_plan(file, names[0] if names else None)
    known_layers.append(plan.options)
    _enter(str(plan.table.file.parent))
    request = plan_request(file, plan, given, full=own.full, only=own.only, **job_fields)
    return _imitating(request, file, plan, given) if any(task.job.settings.like for task in request.tasks) else request


def _enter(folder: str) -> None:
    """A plan runs where it is written, so that it does the same from any folder of the project."""
    if folder != os.getcwd():
        os.chdir(folder)
        os.environ["PWD"] = folder


def _imitating(request: RunRequest, file: SettingsFile, plan: Plan, given: Layer) -> RunRequest:
    """Each step keeps its own arguments, and takes the rest from the step of its name in the other run."""
    from proctor._diagnose.like import choose_step, imitate_step
    from proctor._report.merge.shards import one_shard

    tasks, preamble = [], []
    for task, step in zip(request.tasks, plan.steps, strict=True):
        job = task.job
        if job.settings.like and not task.skip_reason:
            summary = one_shard(load_run(job.settings.like))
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
        tasks.append(replace(task, job=job))
    return replace(request, tasks=tasks, preamble=list(dict.fromkeys(preamble)))


def _listing(request: RunRequest) -> list[str]:
    whole = request.settings
    lines = [f"plan {request.plan}", *(f"  requires {text}" for text in whole.require)]
    lines += (f"  wipes {path}" for path in whole.wipe)
    for number, task in enumerate(request.tasks, 1):
        job = task.job
        lines.append(
            f"{number}. {job.name}: {shell.join(job.args if job.runner == 'exec' else [job.runner, *job.args])}"
        )
        details = [f"skipped: {task.skip_reason}"] if task.skip_reason else []
        details += (f"requires {text}" for text in job.settings.require if text not in whole.require)
        details += (f"wipes {path}" for path in task.wipe)
        details += (f"must write {artifact.name}" for artifact in task.artifacts)
        details += ["stops the plan unless it is green"] * task.stop_on_failure
        lines += (f"     {detail}" for detail in details)
    return lines
