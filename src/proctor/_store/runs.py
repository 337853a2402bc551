"""Where runs are kept, and reading them back."""

import contextlib
import os
import tempfile
import zlib
from pathlib import Path
from typing import Any

import msgspec

from proctor._model import events
from proctor._model.errors import UsageError, nearest
from proctor._model.summary import SCHEMA, Summary
from proctor._model.summary_builder import SummaryBuilder
from proctor._store.files import decode, read_limited

JOURNAL_FILE = "journal.jsonl"
SUMMARY_FILE = "summary.json"
LARGEST_SUMMARY = 2**30  # bytes; about three million tests
PRIVATE = 0o700  # raw logs may hold secrets

_LONGEST_EVENT = 2**27  # bytes; a step's whole selection is one event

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
    if create:
        folder.mkdir(PRIVATE, exist_ok=True)
        if folder.stat().st_mode & 0o777 != PRIVATE:  # an older release made it
            with contextlib.suppress(OSError):  # not every file system has permissions
                folder.chmod(PRIVATE)
        ignore = folder / ".gitignore"
        if not ignore.exists() or not ignore.stat().st_size:  # a full disk leaves it empty
            ignore.write_text("*\n", encoding="utf-8")
    return folder


def fallback_prefix() -> str:
    """How a run's directory is named in the temporary folder, where the project's own cannot be written."""
    return f"proctor-{zlib.crc32(os.fsencode(project_root())):08x}-"


def recorded_runs() -> list[Path]:
    """The run directories in the project's `.proctor`, oldest first."""
    try:
        return sorted(path.parent for path in state_directory().glob(f"runs/*/{JOURNAL_FILE}"))
    except OSError:
        return []


def fallback_runs() -> list[Path]:
    """This user's runs of this project in the temporary folder, oldest first."""
    with contextlib.suppress(OSError):
        found = sorted(Path(tempfile.gettempdir()).glob(f"{fallback_prefix()}*"))
        return [path for path in found if _is_mine(path) and (path / JOURNAL_FILE).exists()]
    return []


def _is_mine(path: Path) -> bool:
    with tempfile.TemporaryFile() as own:  # its owner is this user, also where there is no `os.getuid`
        return path.lstat().st_uid == os.fstat(own.fileno()).st_uid


def _all_runs() -> dict[str, Path]:
    """By id."""
    runs = {path.name: path for path in recorded_runs()}
    return runs | {path.name.removeprefix(fallback_prefix()).rpartition(".")[0]: path for path in fallback_runs()}


def _latest_run() -> Path:
    if not (runs := _all_runs()):
        raise UsageError(f"no run of yours is recorded in {state_directory()}")
    latest = runs[max(runs)]
    if not os.access(latest.parent, os.W_OK) and not _is_mine(latest):  # this user could not have written there
        raise UsageError(f"the runs in {latest.parent} are another user's; to see one, name it, such as {latest.name}")
    return latest


def load_run(run: str | None) -> Summary:
    """The summary of RUN: an id, a run's directory or a summary file. None is the latest run."""
    if run is None:
        return _load_directory(_latest_run())
    if os.path.exists(run):
        return _load_directory(Path(run)) if os.path.isdir(run) else load_summary(Path(run))
    if run in (runs := _all_runs()):
        return _load_directory(runs[run])
    hint = "".join(f"; the nearest id is {name}" for name in nearest(run, runs))
    raise UsageError(f"{run}: no such file, directory or run{hint}")


def load_summary(path: Path) -> Summary:
    try:
        return parse_summary(decode(read_limited(path, LARGEST_SUMMARY), str(path)), str(path))
    except MemoryError:
        raise UsageError(f"{path}: too large for the memory that is left") from None


class _Heading(msgspec.Struct):
    schema: Any = None


def parse_summary(text: str, name: str) -> Summary:
    """`name` is for the error."""
    try:
        schema = msgspec.json.decode(text, type=_Heading).schema
    except msgspec.ValidationError:
        schema = None
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{name}: torn, or no JSON at all ({error})") from None
    if not str(schema).startswith("proctor.run/"):
        raise UsageError(f"{name}: not a proctor summary")
    if schema != SCHEMA:
        raise UsageError(f"{name}: its schema is {schema}, and this release reads {SCHEMA}; upgrade proctor")
    try:
        return msgspec.json.decode(text, type=Summary)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"{name}: a damaged summary ({error})") from None


def _load_directory(folder: Path) -> Summary:
    """A run that ended has its summary beside the journal. Any other is read as far as its journal goes."""
    with contextlib.suppress(UsageError):
        return load_summary(folder / SUMMARY_FILE)
    journal = folder / JOURNAL_FILE
    try:
        with journal.open("rb") as file:
            lines = iter(lambda: file.readline(_LONGEST_EVENT), b"")
            results = _start_summary(journal, next(lines, b""))
            decoder = msgspec.json.Decoder(events.Event)
            for line in lines:
                try:
                    results.apply(decoder.decode(line))
                except (msgspec.DecodeError, UnicodeError, IndexError):
                    break  # without its last event the run counts as cut off
        return results.summary()
    except OSError as error:
        raise UsageError(f"{journal}: {error.strerror}") from None
    except IndexError:
        raise UsageError(f"{journal}: damaged; it names a test that it never listed") from None


def _start_summary(journal: Path, line: bytes) -> SummaryBuilder:
    try:
        found = msgspec.json.decode(line, type=dict[str, Any]).get("format")
        if found != events.JOURNAL_FORMAT:
            raise UsageError(f"{journal}: its format is {found}, and this release reads {events.JOURNAL_FORMAT}")
        return SummaryBuilder(msgspec.json.decode(line, type=events.RunStarted))
    except (msgspec.DecodeError, UnicodeError):
        raise UsageError(f"{journal}: cut off or damaged in its first line; nothing of the run is known") from None
