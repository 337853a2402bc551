"""What `run`, `unittest`, `exec` and `plan` share."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from proctor._config.command_line import valid_options
from proctor._config.file import load_settings_file, report_paths_despite_errors
from proctor._config.options import Layer
from proctor._config.resolve import for_a_command, merge, resolve
from proctor._model import verdicts
from proctor._model.errors import UsageError
from proctor._model.job import Job
from proctor._model.summary import Runner
from proctor._plan.reports import unwritten_junit
from proctor._plan.request import RunRequest, Task
from proctor._report.files import ReportFile, report_files, write_refusal


def single_request(command: str, runner: Runner, given: Layer, args: list[str], **job_fields: Any) -> RunRequest:
    file = load_settings_file()
    job, preamble = Job(runner, args, resolve(given, file=file)), []
    if job.settings.like:
        from proctor._diagnose.like import imitate

        like = imitate(job.settings.like, runner, args, given)
        settings, preamble = resolve(like.layer, given, file=file), like.sentences
        job = Job(runner, like.args, settings, hash_seed=like.hash_seed, random_seed=like.random_seed, order=like.order)
    if runner == "exec":
        job = replace(job, settings=for_a_command(job.settings, given))
    if job.settings.python:
        job_fields.pop("sys_path", None)  # it is that of another interpreter
    return placed(RunRequest(command, job.settings, [Task(replace(job, **job_fields))], preamble=preamble))


def placed(request: RunRequest) -> RunRequest:
    if not any(task.job.settings.cluster for task in request.tasks):
        return request
    from proctor._cluster.steps import on_cluster

    return on_cluster(request)


@contextlib.contextmanager
def reports_even_on_error(command: str, args: Sequence[str], runner: Runner) -> Iterator[list[Layer]]:
    """Whatever stops the run short, its reports are written, and red. A plan adds its own options to the list."""
    given = valid_options(args, runner)  # now, since a plan changes the working directory
    layers: list[Layer] = []

    def leave_reports(status: int, reason: str) -> None:
        files = _known_reports([*layers, given])
        if runner == "pytest":
            files += unwritten_junit([word for word in args if word != "--"], {})
        write_refusal(command, status, reason, files)

    try:
        yield layers
    except UsageError as error:
        leave_reports(verdicts.USAGE_ERROR, str(error))
        raise
    except KeyboardInterrupt:
        leave_reports(verdicts.INTERRUPTED, "interrupted before the start")
        raise
    except Exception as error:
        with contextlib.suppress(Exception):  # the same fault may strike again
            leave_reports(verdicts.INTERNAL_ERROR, f"internal error: {error!r}")
        raise


def _known_reports(layers: list[Layer]) -> list[ReportFile]:
    """The reports that were asked for, as far as that can be told; never a file that the run was to read."""
    try:
        settings = resolve(*layers)
    except UsageError:
        settings = merge([*report_paths_despite_errors(merge(layers).profile), *layers])
    inputs = {os.path.realpath(path) for path in (settings.like, settings.shard_by) if path}
    files = report_files(json=settings.json, junitxml=settings.junitxml)
    return [file for file in files if os.path.realpath(file.path) not in inputs]
