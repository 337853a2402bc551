"""Finds, before anything runs, the mistakes that only this machine can show."""

import contextlib
import errno
import os
from pathlib import Path

from proctor._model.cpus import choose_cpus
from proctor._model.errors import UsageError
from proctor._model.settings import Settings
from proctor._os.files import find_program
from proctor._os.machine import allowed_cpus
from proctor._plan.request import RunRequest, Task
from proctor._plan.wipe import check_wipe
from proctor._store.runs import load_run

_LEAST_DESCRIPTORS = 32


def check_request(request: RunRequest) -> None:
    """Raises UsageError."""
    check_wipe(request.settings.wipe)
    choose_cpus(request.settings.cpus, allowed_cpus())
    commands_before = False
    for task in request.tasks:
        try:
            _check_task(task, commands_before)
        except UsageError as error:
            if request.plan is None:
                raise
            raise UsageError(f"{request.place}: step {task.job.name!r}: {error}") from None
        commands_before |= task.job.runner == "exec" and not task.skip_reason


def _check_task(task: Task, commands_before: bool) -> None:
    check_wipe(task.wipe)
    if task.artifacts:
        from proctor._plan.artifact_schemas import load_validator

        for artifact in task.artifacts:
            if artifact.schema:
                load_validator(artifact.schema)
    if task.skip_reason or task.elsewhere:
        return
    settings = task.job.settings
    choose_cpus(settings.cpus, allowed_cpus())
    if settings.shard and settings.shard_by:
        try:
            load_run(settings.shard_by)
        except UsageError as error:
            raise UsageError(f"--shard-by: {error}") from None
    if not commands_before:  # an earlier step may be what makes the virtual environment
        check_python(settings)


def check_descriptors() -> None:
    """Running out of them later would strike in the middle of starting a process."""
    with contextlib.ExitStack() as stack:
        for count in range(_LEAST_DESCRIPTORS):
            try:
                stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE):
                    needed = f"a run needs {_LEAST_DESCRIPTORS} free file descriptors, and there are {count}"
                    raise UsageError(f"{needed}; raise the limit with `ulimit -n`") from None


def check_python(settings: Settings) -> None:
    name = settings.python
    if name is None or find_program(name, settings.env.get("PATH")):
        return
    if not os.path.dirname(name):
        problem = "no such command on PATH"
    elif Path(name).is_dir():
        problem = "it is a directory; name the interpreter, such as bin/python in a virtual environment"
    else:
        problem = "it is not executable" if os.path.exists(name) else "no such file"
    raise UsageError(f"--python {name}: {problem}")
