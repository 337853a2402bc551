"""Writing the report files that the user asked for."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from proctor._model.errors import UsageError
from proctor._model.summary import Summary
from proctor._model.text import clean
from proctor._store.files import write_whole

if TYPE_CHECKING:
    from proctor._report.junit.draft import Draft


def write_reports(
    summary: Summary,
    json_paths: Iterable[str | Path],
    junit_paths: Iterable[str | Path],
    html_paths: Iterable[str | Path] = (),
    drafts: Iterable["Draft"] = (),
) -> None:
    """Write all that can be written; then raise UsageError, naming each file that could not.

    `drafts` are JUnit files that were written earlier in the run. What pytest's hooks have changed in them stays.
    """
    latest = {os.path.realpath(draft.path): draft for draft in drafts}
    problems = []
    for form, paths in (("json", json_paths), ("junit", junit_paths), ("html", html_paths)):
        for path in dict.fromkeys(map(Path, paths)):
            try:
                write_whole(path, _render(summary, form, latest.get(os.path.realpath(path))))
            except OSError as error:
                problems.append(f"cannot write {path}: {error.strerror or error}")
    if problems:
        raise UsageError("; ".join(problems))


def is_stdout(path: Path | None) -> bool:
    """A command that writes a report there must print nothing else."""
    return path is not None and path.as_posix() == "/dev/stdout"


def encode_json(value: object) -> bytes:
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


def _render(summary: Summary, form: str, draft: "Draft | None") -> bytes | Iterable[bytes]:
    """Each format's code is imported only when it is wanted."""
    if form == "json":
        return encode_json(summary)
    if form == "html":
        from proctor._report.html import run_page

        return run_page(summary)
    from proctor._report.junit.draft import final_xml
    from proctor._report.junit.suites import junit_xml

    return final_xml(summary, draft) if draft else junit_xml(summary)
