"""Where runs are kept, and reading them back."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

import msgspec

from proctor._model import events
from proctor._model.errors import UsageError, nearest
from proctor._model.ledger import Ledger
from proctor._model.summary import SCHEMA, Summary

JOURNAL_FILE = "journal.jsonl"
SUMMARY_FILE = "summary.json"

_PROJECT_FILES = (
    "proctor.toml",
    "pyproject.toml",
    "pytest.toml",
    "pytest.ini",
    "tox.ini",
    "setup.cfg",
    "setup.py",
    ".git",
)


def project_root() -> Path:
    """The nearest folder, from the working directory up, that looks like a project; else the working directory."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if any(os.path.exists(folder / name) for name in _PROJECT_FILES):
            return folder
    return here


def state_directory(create: bool = False) -> Path:
    """The project's `.proctor`. Raises OSError if it is to be made and cannot be."""
    folder = project_root() / ".proctor"
    if create and not (folder / ".gitignore").exists():
        folder.mkdir(exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    return folder


def recorded_runs() -> list[Path]:
    """The project's run directories, oldest first."""
    try:
        return sorted(path.parent for path in state_directory().glob(f"runs/*/{JOURNAL_FILE}"))
    except OSError:
        return []


def load_run(run: str | None) -> Summary:
    """The summary of RUN: an id, a run's directory or a summary file. None is the latest run."""
    if run is None:
        if not (runs := recorded_runs()):
            raise UsageError(f"no run is recorded in {state_directory()}")
        return _load_directory(runs[-1])
    for path in (Path(run), state_directory() / "runs" / run):
        if os.path.isdir(path):
            return _load_directory(path)
        if os.path.exists(path):
            return load_summary(path)
    hint = "".join(f"; the nearest id is {name}" for name in nearest(run, (path.name for path in recorded_runs())))
    raise UsageError(f"{run}: no such file, directory or run{hint}")


def load_summary(path: Path) -> Summary:
    try:
        return parse_summary(path.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


class _Heading(msgspec.Struct):
    schema: Any = None


def parse_summary(data: bytes, name: str) -> Summary:
    """Decode a summary that may have been saved again with a BOM or as UTF-16. `name` is for the error."""
    try:
        if (encoding := json.detect_encoding(data)) != "utf-8":
            data = data.decode(encoding).encode()
        schema = msgspec.json.decode(data, type=_Heading).schema
    except msgspec.ValidationError:
        schema = None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"{name}: torn, or no JSON at all ({error})") from None
    if not str(schema).startswith("proctor.run/"):
        raise UsageError(f"{name}: not a proctor summary")
    if schema != SCHEMA:
        raise UsageError(f"{name}: its schema is {schema}, and this release reads {SCHEMA}; upgrade proctor")
    try:
        return msgspec.json.decode(data, type=Summary)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"{name}: a damaged summary ({error})") from None


def _load_directory(folder: Path) -> Summary:
    """A run that ended has its summary beside the journal. Any other is read as far as its journal goes."""
    with contextlib.suppress(UsageError):
        return load_summary(folder / SUMMARY_FILE)
    journal = folder / JOURNAL_FILE
    try:
        with journal.open("rb") as file:
            lines = iter(file)
            ledger = _open_ledger(journal, next(lines, b""))
            decode = msgspec.json.Decoder(events.Event).decode
            for line in lines:
                try:
                    ledger.apply(decode(line))
                except (msgspec.DecodeError, UnicodeError, IndexError):
                    break  # without its last event the run counts as cut off
    except OSError as error:
        raise UsageError(f"{journal}: {error.strerror}") from None
    return ledger.summary()


def _open_ledger(journal: Path, line: bytes) -> Ledger:
    try:
        found = msgspec.json.decode(line, type=dict[str, Any]).get("format")
        if found != events.JOURNAL_FORMAT:
            raise UsageError(f"{journal}: its format is {found}, and this release reads {events.JOURNAL_FORMAT}")
        return Ledger(msgspec.json.decode(line, type=events.RunStarted))
    except (msgspec.DecodeError, UnicodeError):
        raise UsageError(f"{journal}: cut off or damaged in its first line; nothing of the run is known") from None
