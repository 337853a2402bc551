"""A run from beginning to end: check it, run it, write its report files, and then print its closing report."""

import contextlib
import math
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from proctor._config.command_line import only_lists
from proctor._engine.engine import Engine
from proctor._engine.run import Run
from proctor._model.job import Console, Silent
from proctor._model.summary import Summary
from proctor._plan.driver import Driver
from proctor._plan.preflight import check_descriptors, check_request
from proctor._plan.reports import reports_of, unwritten_junit, write_final_reports
from proctor._plan.request import RunRequest
from proctor._report.files import ReportFile, clear_reports
from proctor._report.terminal.console import Terminal


def supervise(request: RunRequest) -> int:
    """Return the exit status. Raises UsageError if the run cannot start."""
    check_descriptors()
    with Engine() as engine:
        return run_request(engine, request).exit_code


def run_request(engine: Engine, request: RunRequest, on_open: Callable[[Run], None] = lambda run: None) -> Summary:
    """`on_open` is given the run before anything starts, so that the caller can cancel it."""
    due = time.monotonic() + (request.settings.deadline or math.inf)
    stream = sys.stdout if _shares_stdout(request) else sys.stderr
    terminal = Terminal(stream, may_wait=lambda: not engine.interrupted and time.monotonic() < due)
    files = reports_of(request)
    with _inputs_set_aside(request, files) as request:
        check_request(request)
        clear_reports(files)
        for line in request.preamble:
            terminal.print(f"proctor: {line}")
        with contextlib.ExitStack() as stack:
            if request.connect:
                request = stack.enter_context(request.connect(request, engine, terminal))
            console = stack.enter_context(_console(request, terminal))
            driver = Driver(engine, request, terminal, console)
            on_open(driver.run)
            summary = driver.drive()
        files += (ReportFile("junitxml", Path(path)) for path in driver.run.junit_paths)
        if request.keep and not any(step.runner == "pytest" and step.python for step in summary.steps):
            for task in request.tasks:
                if task.job.runner == "pytest" and not task.skip_reason:
                    files += unwritten_junit(task.job.args, task.job.settings.env)
        summary = write_final_reports(summary, files, driver.junit_drafts)
        if not driver.run.is_cancelled:  # the next run follows at once
            _print_closing(summary, request, terminal)
    return summary


def _shares_stdout(request: RunRequest) -> bool:
    """proctor prints where the runner prints its report. Scripts read the stdout of a command or a listing."""
    if request.command == "plan":
        return True
    return request.command == "run" and not only_lists(request.tasks[0].job.args)


def _print_closing(summary: Summary, request: RunRequest, terminal: Terminal) -> None:
    from proctor._history.local import known_flaky, record_run
    from proctor._report.terminal.closing import print_closing

    if request.keep:
        record_run(summary)
    if request.command == "run" and summary.steps and not any(step.gated for step in summary.steps):
        terminal = Terminal(sys.stderr)  # also where addopts or a conftest chose a mode that runs no test
    timings = any(task.job.settings.timings for task in request.tasks)
    print_closing(summary, terminal, timings=timings, history=known_flaky(summary))


class _Split(Silent):
    """Passes a command's output on to stdout, and proctor's own notices to the terminal."""

    def __init__(self, notices: Terminal, output: Terminal) -> None:
        self._notices = notices
        self._output = output

    def say(self, text: str) -> None:
        self._notices.say(text)

    def notice(self, text: str) -> str:
        return self._notices.notice(text)

    def echo(self, data: bytes) -> None:
        self._output.echo(data)


@contextlib.contextmanager
def _console(request: RunRequest, terminal: Terminal) -> Iterator[Console]:
    if request.command != "exec":
        yield terminal
        return
    output = Terminal(sys.stdout)
    with output.section(None):
        yield _Split(terminal, output)


@contextlib.contextmanager
def _inputs_set_aside(request: RunRequest, files: list[ReportFile]) -> Iterator[RunRequest]:
    """With `--shard-by last.json --json last.json`, the file is removed as stale before the engine reads it."""
    outputs = {os.path.realpath(file.path) for file in files}
    with contextlib.ExitStack() as stack:
        tasks = []
        for task in request.tasks:
            source = task.job.settings.shard_by
            if source and os.path.isfile(source) and os.path.realpath(source) in outputs:
                copy = shutil.copy(source, stack.enter_context(tempfile.TemporaryDirectory(prefix="proctor-")))
                job = replace(task.job, settings=replace(task.job.settings, shard_by=copy))
                task = replace(task, job=job)
            tasks.append(task)
        yield replace(request, tasks=tasks)
