"""The report files that the user asked for."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from proctor._model.errors import UsageError
from proctor._model.summary import Summary
from proctor._model.text import clean
from proctor._store.files import write_whole

Renderer = Callable[[Summary], bytes | Iterable[bytes]]


def write_reports(
    summary: Summary,
    json_paths: Iterable[str | Path],
    junit_paths: Iterable[str | Path],
    html_paths: Iterable[str | Path] = (),
) -> None:
    """Write all that can be written; then raise UsageError, naming each file that could not."""
    wanted: Mapping[Renderer, Iterable[str | Path]] = {_json: json_paths, _junit: junit_paths, _html: html_paths}
    faults = []
    for render, paths in wanted.items():
        for path in dict.fromkeys(map(Path, paths)):
            try:
                write_whole(path, render(summary))
            except OSError as error:
                faults.append(f"cannot write {path}: {error.strerror or error}")
    if faults:
        raise UsageError("; ".join(faults))


def _json(summary: Summary) -> list[bytes]:
    try:
        return [msgspec.json.encode(summary), b"\n"]
    except UnicodeEncodeError:
        return [msgspec.json.encode(_cleaned(msgspec.to_builtins(summary))), b"\n"]


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {clean(key): _cleaned(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(each) for each in value]
    return clean(value) if isinstance(value, str) else value


def _junit(summary: Summary) -> Iterable[bytes]:
    from proctor._report.junit.suites import junit_xml

    return junit_xml(summary)


def _html(summary: Summary) -> bytes:
    from proctor._report.html import run_page

    return run_page(summary)
