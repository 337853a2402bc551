"""Which report files a run must leave, and what becomes of the run if one cannot be written."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from proctor._config.addopts import pytests_junit_path
from proctor._model import verdicts
from proctor._model.errors import UsageError
from proctor._model.summary import Incident, Summary
from proctor._model.text import clean
from proctor._plan.request import RunRequest
from proctor._report.files import ReportFile, report_files, write_reports

if TYPE_CHECKING:
    from proctor._report.junit.draft import Draft


def reports_of(request: RunRequest) -> list[ReportFile]:
    files = report_files(json=request.settings.json, junitxml=request.settings.junitxml)
    for task in request.tasks:
        files += report_files(task.job.name, json=task.json, junitxml=task.junitxml)
    return files


def unwritten_junit(args: Sequence[str], env: Mapping[str, str]) -> list[ReportFile]:
    """The file that pytest would have written had it started. An earlier run's must not be left there."""
    return report_files(junitxml=pytests_junit_path(args, {**os.environ, **env}))


def write_final_reports(summary: Summary, files: list[ReportFile], drafts: "Sequence[Draft]") -> Summary:
    """A report that cannot be written makes the run an internal error, in the other reports too."""
    try:
        write_reports(summary, files, drafts)
    except UsageError as error:
        incident = Incident(kind="error", phase="run", detail=clean(str(error)), fatal=True)
        status = summary.exit_code if summary.exit_code > 128 else verdicts.INTERNAL_ERROR
        summary = replace(summary, exit_code=status, reason=incident.detail, incidents=[*summary.incidents, incident])
        with contextlib.suppress(UsageError):
            write_reports(summary, files)
    return summary
