"""The report files that the user asked for: removed at the start, so that none is stale, and written at the end."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from proctor import __version__
from proctor._model import verdicts
from proctor._model.errors import UsageError
from proctor._model.summary import Incident, Summary
from proctor._model.text import clean
from proctor._report.parts import one_step
from proctor._store.files import is_special, remove_stale, write_whole
from proctor._store.masking import Masker

if TYPE_CHECKING:
    from proctor._report.junit.draft import Draft


class ReportFile(NamedTuple):
    option: str  # "json", "junitxml" or "html"
    path: Path
    step: str | None = None  # the one step that it covers, if not the whole run


def report_files(step: str | None = None, **paths: str | Path | None) -> list[ReportFile]:
    """`paths` are by option, as in `report_files(json="out.json", html=None)`."""
    return [ReportFile(option, Path(path), step) for option, path in paths.items() if path]


def takes_stdout(files: Iterable[ReportFile]) -> bool:
    """A command that writes a report there must print nothing else there."""
    return any(file.path.as_posix() == "/dev/stdout" for file in files)


def clear_reports(files: Iterable[ReportFile]) -> None:
    """Raises UsageError if it is plain already that one cannot be written."""
    taken: set[Path] = set()
    for file in files:
        try:
            if problem := _why_unwritable(file.path, taken):
                raise UsageError(f"--{file.option} {file.path}: {problem}")
            remove_stale(file.path)
        except OSError as error:
            raise UsageError(f"--{file.option} {file.path}: {error.strerror}") from None


def _why_unwritable(path: Path, taken: set[Path]) -> str | None:
    if path.is_dir():
        return "it is a directory"
    real = Path(os.path.realpath(path))
    if real.is_symlink():
        return "its symlinks go in a circle"
    folder = next(each for each in real.parents if os.path.lexists(each))
    if not folder.is_dir():
        return f"{folder} is not a directory"
    if is_special(path):
        return None
    if real in taken:
        return "another report of this run goes to the same file"
    taken.add(real)
    return None if os.access(folder, os.W_OK | os.X_OK) else f"{folder} cannot be written to"


def write_reports(result: Any, files: Sequence[ReportFile], drafts: Iterable["Draft"] = ()) -> None:
    """Write all that can be written; then raise UsageError, naming each file that could not.

    `result` is a summary, or what another command has found. `drafts` are JUnit files that were written earlier in
    the run; what pytest's hooks have changed in them stays.
    """
    latest = {os.path.realpath(draft.path): draft for draft in drafts}
    problems = []
    for file in {os.path.abspath(each.path): each for each in reversed(files)}.values():  # the first to claim a path
        part = result if file.step is None else one_step(result, file.step)
        try:
            write_whole(file.path, _render(part, file.option, latest.get(os.path.realpath(file.path))))
        except OSError as error:
            problems.append(f"cannot write {file.path}: {error.strerror or error}")
    if problems:
        raise UsageError("; ".join(problems))


def write_refusal(command: str, status: int, reason: str, files: Sequence[ReportFile]) -> None:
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
    with contextlib.suppress(UsageError):
        write_reports(summary, files)


def _render(result: Any, option: str, draft: "Draft | None") -> bytes | Iterable[bytes]:
    """Each format's code is imported only when it is wanted."""
    if option == "json":
        return _encode_json(result)
    if option == "html":
        from proctor._report.html import page_of

        return page_of(result)
    from proctor._report.junit.draft import final_xml
    from proctor._report.junit.suites import junit_xml

    return final_xml(result, draft) if draft else junit_xml(result)


def _encode_json(value: object) -> bytes:
    """Lone surrogates, which undecodable bytes leave in arguments and ids, are spelt out: JSON cannot hold them."""
    try:
        return msgspec.json.encode(value) + b"\n"
    except UnicodeEncodeError:
        return msgspec.json.encode(_cleaned(msgspec.to_builtins(value))) + b"\n"


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {clean(key): _cleaned(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(each) for each in value]
    return clean(value) if isinstance(value, str) else value
