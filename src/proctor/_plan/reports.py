"""The files that a run must leave: removed at the start, so that none is stale, and written at the end."""

import contextlib
import os
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from proctor import __version__
from proctor._model import reasons, verdicts
from proctor._model.errors import UsageError
from proctor._model.summary import Incident, Summary
from proctor._model.text import clean
from proctor._plan.request import RunRequest
from proctor._store.files import remove_stale
from proctor._store.masking import Masker

if TYPE_CHECKING:
    from proctor._report.junit.draft import Draft


@dataclass(frozen=True)
class ReportFile:
    option: str  # "json" or "junitxml"
    path: Path
    step: str | None = None  # the one step that it covers, if not the whole run


def report_files(json: str | Path | None, junitxml: str | Path | None, step: str | None = None) -> list[ReportFile]:
    return [ReportFile(option, Path(path), step) for option, path in (("json", json), ("junitxml", junitxml)) if path]


def reports_of(request: RunRequest) -> list[ReportFile]:
    files = report_files(request.settings.json, request.settings.junitxml)
    for task in request.tasks:
        files += report_files(task.json, task.junitxml, task.job.name)
    return files


def unwritten_junit(args: Sequence[str], env: Mapping[str, str]) -> list[ReportFile]:
    """The file that pytest would have written had it started. An earlier run's must not be left there."""
    from proctor._config.addopts import pytests_junit_path

    return report_files(None, pytests_junit_path(args, {**os.environ, **env}))


def clear_reports(files: list[ReportFile]) -> None:
    """Raises UsageError if it is plain already that one cannot be written."""
    taken: set[str] = set()
    for file in files:
        try:
            if problem := _obstacle(file.path, taken):
                raise UsageError(f"--{file.option} {file.path}: {problem}")
            remove_stale(file.path)
        except OSError as error:
            raise UsageError(f"--{file.option} {file.path}: {error.strerror}") from None


def _obstacle(path: Path, taken: set[str]) -> str | None:
    if path.is_dir():
        return "it is a directory"
    if str(path).startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file()):
        return None
    real = Path(os.path.realpath(path))
    if real.is_symlink():
        return "its symlinks go in a circle"
    if str(real) in taken:
        return "another report of this run goes to the same file"
    taken.add(str(real))
    folder = next(each for each in real.parents if os.path.lexists(each))
    if not folder.is_dir():
        return f"{folder} is not a directory"
    return None if os.access(folder, os.W_OK | os.X_OK) else f"{folder} cannot be written to"


def write_files(summary: Summary, files: list[ReportFile], drafts: "Sequence[Draft]" = ()) -> list[str]:
    """Write each that can be written, and return what went wrong with the others."""
    if not files:
        return []
    from proctor._report.files import write_reports

    problems = []
    for file in {os.path.abspath(each.path): each for each in reversed(files)}.values():  # the first to claim a path
        part = summary if file.step is None else _one_step(summary, file.step)
        try:
            write_reports(
                part, [file.path] * (file.option == "json"), [file.path] * (file.option == "junitxml"), drafts=drafts
            )
        except UsageError as error:
            problems.append(str(error))
    return problems


def _one_step(summary: Summary, name: str) -> Summary:
    steps = [step for step in summary.steps if step.name == name]
    if not steps:
        return summary  # the run ended before it, and this tells why
    tests = [test for test in summary.tests if test.step == name]
    part = replace(
        summary,
        exit_code=verdicts.plan_status(map(verdicts.pytest_status, steps)),
        counts=verdicts.count(tests),
        tests=tests,
        steps=steps,
        incidents=[incident for incident in summary.incidents if incident.step == name],
    )
    return replace(part, reason=reasons.reason(part))


def write_refusal(command: str, status: int, reason: str, files: list[ReportFile]) -> None:
    """Leave red reports of a run that could not start or go on, so that CI never reads an earlier run's."""
    for file in files:
        with contextlib.suppress(OSError, RuntimeError):
            remove_stale(file.path)
    detail = Masker(os.environ, sys.argv)(reason)
    summary = Summary(
        exit_code=status,
        reason=detail,
        counts=verdicts.count([]),
        incidents=[Incident(kind="error", phase="startup", detail=detail, fatal=True)],
        version=__version__,
        command=command,
        started=time.time(),
        cwd=clean(os.getcwd()),
    )
    write_files(summary, files)
