"""`proctor history`: collect past results, and show which tests are flaky."""

import contextlib
import os
import re
import sqlite3
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import click
import msgspec

from proctor._history import database, display, pending
from proctor._history.runs import Context
from proctor._model.errors import UsageError
from proctor._model.history_view import History
from proctor._model.text import clean
from proctor._model.verdicts import GREEN, USAGE_ERROR
from proctor._report.terminal.console import Line, Terminal
from proctor._report.text import one_line
from proctor._store.files import write_whole

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
_REPOSITORY = re.compile(r"(?:https?://[^/]+/)?([\w-][\w.-]*/(?!\.\.?$)[\w.-]+?)(?:\.git)?/?", re.ASCII)
_STDOUT = Path("/dev/stdout")

_json_option = click.option("--json", "json_path", type=_FILE, help="Write the outcome to this file as JSON.")


@click.group(context_settings={"help_option_names": ["-h", "--help"]}, invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Collect past results, and show which tests are flaky. Local runs join the history by themselves."""
    if context.invoked_subcommand is None:
        raise UsageError("name what to do with the history: add, github or show")


@command.command(short_help="Add summaries, JUnit files and pytest logs.")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--commit", metavar="SHA", help="The commit that was tested. A summary knows its own.")
@click.option("--attempt", metavar="N", type=click.IntRange(1, 10**9), default=1, help="Which attempt of a CI run.")
@click.option("--label", "labels", metavar="K=V", multiple=True, help="Count the runs under this label. Repeatable.")
@_json_option
def add(
    files: tuple[str, ...], commit: str | None, attempt: int, labels: tuple[str, ...], json_path: Path | None
) -> int:
    """Add proctor summaries, JUnit files and pytest logs, or folders and zip archives of them. - is standard input."""
    from proctor._history.intake import add_paths

    context = Context(clean(commit or "").strip() or None, attempt, _parse_labels(labels))
    with database.opened() as db:
        pending.fold(db)
        receipts = add_paths(db, files, context)
    _print(display.receipt_lines(receipts), json_path)
    status = _complain(f"{each.name}: {each.reason}" for each in receipts if each.fate == "refused")
    if json_path:
        rows = [{"name": clean(r.name), "fate": r.fate, "reason": r.reason, "tests": r.tests} for r in receipts]
        _write(json_path, _as_json({"schema": "proctor.history-add/1", "files": rows}))
    return status


@command.command()
@click.argument("repository", metavar="OWNER/REPO")
@click.option("--workflow", metavar="W", help="Only this workflow: its name, its file or its id.")
@click.option("--runs", type=click.IntRange(1, 10**9), default=60, show_default=True, help="How many recent runs.")
@click.option("--api-url", metavar="URL", envvar="GITHUB_API_URL", default="https://api.github.com", show_default=True)
@_json_option
def github(repository: str, workflow: str | None, runs: int, api_url: str, json_path: Path | None) -> int:
    """Add every attempt of recent runs on GitHub Actions. The token comes from GH_TOKEN or GITHUB_TOKEN."""
    from proctor._history.github.api import Api, ApiError
    from proctor._history.github.sweep import Sweep

    if not (found := _REPOSITORY.fullmatch(repository)):
        raise UsageError(f"{one_line(repository)}: name the repository as OWNER/REPO")
    token = (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN") or "").strip()
    with contextlib.closing(Api(clean(api_url), token, _terminal(sys.stderr).print)) as api, database.opened() as db:
        pending.fold(db)
        sweep = Sweep(db, api, found[1])
        try:
            sweep.take_recent(workflow and clean(workflow), runs, _show_progress)
        except ApiError as error:
            kept = "; what was read is kept, and the same command goes on from there" if sweep.harvest.runs else ""
            sweep.harvest.problems.append(f"{error}{kept}")
        except OSError as error:
            sweep.harvest.problems.append(f"cannot keep a download: {error.strerror}")
        finally:
            _show_progress(0, 0)
    harvest = sweep.harvest
    if harvest.runs or not harvest.problems:
        _print(display.harvest_lines(found[1], harvest), json_path)
    status = _complain(harvest.problems)
    if json_path:
        counts = {name: value for name, value in vars(harvest).items() if name != "bursts"}
        _write(json_path, _as_json({"schema": "proctor.history-github/1", **counts}))
    return status


@command.command(short_help="Rank flaky tests, or show one test in full.")
@click.argument("text", default="")
@_json_option
@click.option("--html", "html_path", type=_FILE, help="Write it as one page that opens offline.")
def show(text: str, json_path: Path | None, html_path: Path | None) -> None:
    """Show the tests whose id holds TEXT: flaky ones first, and a single test in full."""
    from proctor._history.view import build_view

    view = History(tests=[], text=clean(text))
    if os.path.exists(database.location()) or pending.waiting():
        with database.opened() as db:
            try:
                pending.fold(db)
            except sqlite3.OperationalError as error:  # a history that cannot be written can still be read
                _terminal(sys.stderr).print(f"proctor: the latest local runs are left out: {error}", "yellow")
            view = build_view(db, view.text)
    if json_path:
        _write(json_path, _as_json(view))
    if html_path:
        from proctor._report.html import history_page

        _write(html_path, history_page(view))
    _print(display.history_lines(view), json_path, html_path)


def _parse_labels(labels: Iterable[str]) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for label in map(clean, labels):
        name, equals, value = label.partition("=")
        if not (name.strip() and equals):
            raise UsageError(f"--label {one_line(label)}: write it as K=V, as in event=schedule")
        if parsed.setdefault(name, value) != value:
            raise UsageError(f"--label {one_line(name)} is given twice, with different values")
    return {name: value for name, value in parsed.items() if value}  # as `pr=$PR` is, outside a pull request


def _terminal(stream: TextIO | None) -> Terminal:
    return Terminal(stream, patience=float("inf"))  # a pager may take its time


def _print(lines: Iterable[Line], *files: Path | None) -> None:
    if _STDOUT not in files:
        _terminal(sys.stdout).print_lines(lines)


def _complain(problems: Iterable[str]) -> int:
    lines: list[Line] = [("", f"proctor: error: {one_line(problem, 1000)}") for problem in problems]
    _terminal(sys.stderr).print_lines(lines)
    return USAGE_ERROR if lines else GREEN


def _show_progress(number: int, count: int) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(f"\x1b[Krun {number:,} of {count:,}" if count else "\x1b[K", end="\r", file=sys.stderr, flush=True)


def _as_json(value: object) -> bytes:
    return msgspec.json.encode(value) + b"\n"


def _write(path: Path, content: bytes) -> None:
    try:
        write_whole(path, content)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None


def main(args: list[str]) -> int:
    return command.main(args, prog_name="proctor history", standalone_mode=False) or 0
