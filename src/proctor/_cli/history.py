"""`proctor history`: collect past results, and show which tests are flaky."""

import os
import re
import sqlite3
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import TextIO

from proctor._cli.arguments import Parser, checked
from proctor._history import database, display
from proctor._history.paths import database_file, queued_runs
from proctor._history.queue import store_queued
from proctor._history.runs import Context
from proctor._model import kinds
from proctor._model.errors import UsageError, hint
from proctor._model.history_view import History
from proctor._model.text import clean
from proctor._model.verdicts import GREEN, USAGE_ERROR
from proctor._report.files import report_files, takes_stdout, write_reports
from proctor._report.terminal.console import Line, Terminal
from proctor._report.text import one_line

_REPOSITORY = re.compile(r"(?:https?://[^/]+/)?([\w-][\w.-]*/(?!\.\.?$)[\w.-]+?)(?:\.git)?/?", re.ASCII)
_COUNT = checked(kinds.count(1, 10**9).read)
_ABOUT = {
    "add": "Add proctor summaries, JUnit files and pytest logs, or folders and zip archives of them.",
    "github": "Add every attempt of recent runs on GitHub Actions. The token comes from GH_TOKEN or GITHUB_TOKEN.",
    "show": "Show the tests whose id holds TEXT: flaky ones first, and a single test in full.",
}


def main(args: list[str]) -> int:
    commands = {"add": _add, "github": _github, "show": _show}
    if not args:
        raise UsageError("name what to do with the history: add, github or show")
    if args[0] in ("-h", "--help"):
        print("usage: proctor history {add,github,show} ...\n")
        print("Collect past results, and show which tests are flaky. Local runs join the history by themselves.\n")
        print(*(f"  {name:<8}{about}" for name, about in _ABOUT.items()), sep="\n")
        return GREEN
    if args[0] not in commands:
        raise UsageError(f"unknown command `history {one_line(args[0])}`{hint(args[0], commands)}")
    parser = Parser(f"proctor history {args[0]}", _ABOUT[args[0]])
    parser.add_argument("--json", metavar="FILE", help="write the outcome to this file as JSON")
    return commands[args[0]](parser, args[1:])


def _add(parser: Parser, args: list[str]) -> int:
    from proctor._history.add import add_paths

    parser.add_argument("files", metavar="FILE", nargs="+", help="- is standard input")
    parser.add_argument("--commit", metavar="SHA", default="", help="the tested commit; a summary knows its own")
    parser.add_argument("--attempt", metavar="N", type=_COUNT, default=1, help="which attempt of a CI run")
    parser.add_argument("--label", metavar="K=V", action="append", default=[], help="count by this label; repeatable")
    options = parser.read(args)
    context = Context(clean(options.commit).strip() or None, options.attempt, _parse_labels(options.label))
    with database.opened() as db:
        store_queued(db)
        files = add_paths(db, options.files, context)
    rows = [
        {"name": clean(file.name), "state": file.state, "reason": file.reason, "tests": file.tests} for file in files
    ]
    problems = [f"{file.name}: {file.reason}" for file in files if file.state == "refused"]
    return _finish(options, display.add_lines(files), {"schema": "proctor.history-add/1", "files": rows}, problems)


def _github(parser: Parser, args: list[str]) -> int:
    from proctor._history.github.api import Api, ApiError
    from proctor._history.github.sweep import Sweep

    parser.add_argument("repository", metavar="OWNER/REPO")
    parser.add_argument("--workflow", metavar="W", type=clean, help="only this workflow: its name, file or id")
    parser.add_argument("--runs", metavar="N", type=_COUNT, default=60, help="how many recent runs (default: 60)")
    parser.add_argument("--api-url", metavar="URL", type=clean, help="default: GITHUB_API_URL, or GitHub's own")
    options = parser.read(args)
    if not (repository := _REPOSITORY.fullmatch(options.repository)):
        raise UsageError(f"{one_line(options.repository)}: name the repository as OWNER/REPO")
    url = options.api_url or os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    token = (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN") or "").strip()
    api = Api(url, token, _terminal(sys.stderr).print)
    with database.opened() as db:
        store_queued(db)
        sweep = Sweep(db, api, repository[1])
        result = sweep.result
        try:
            sweep.take_recent(options.workflow, options.runs, _show_progress)
        except ApiError as error:
            kept = "; what was read is kept, and the same command goes on from there" if result.runs else ""
            result.problems.append(f"{error}{kept}")
        except OSError as error:
            result.problems.append(f"cannot keep a download: {error.strerror}")
        finally:
            _show_progress(0, 0)
    lines = display.sweep_lines(repository[1], result) if result.runs or not result.problems else ()
    counts = {name: value for name, value in vars(result).items() if name != "bursts"}
    return _finish(options, lines, {"schema": "proctor.history-github/1", **counts}, result.problems)


def _show(parser: Parser, args: list[str]) -> int:
    from proctor._history.view import build_view

    parser.add_argument("text", metavar="TEXT", nargs="?", type=clean, default="")
    parser.add_argument("--html", metavar="FILE", help="write it as one page that opens offline")
    options = parser.read(args)
    view = History(tests=[], text=options.text)
    if os.path.exists(database_file()) or queued_runs():
        with database.opened() as db:
            try:
                store_queued(db)
            except sqlite3.OperationalError as error:  # a history that cannot be written can still be read
                _terminal(sys.stderr).print(f"proctor: the latest local runs are left out: {error}", "yellow")
            view = build_view(db, view.text)
    return _finish(options, display.history_lines(view), view, [])


def _parse_labels(labels: Iterable[str]) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for label in map(clean, labels):
        name, equals, value = label.partition("=")
        if not (name.strip() and equals):
            raise UsageError(f"--label {one_line(label)}: write it as K=V, as in event=schedule")
        if parsed.setdefault(name, value) != value:
            raise UsageError(f"--label {one_line(name)} is given twice, with different values")
    return {name: value for name, value in parsed.items() if value}  # `pr=$PR` is empty outside a pull request


def _finish(options: Namespace, lines: Iterable[Line], outcome: object, problems: list[str]) -> int:
    files = report_files(json=options.json, html=vars(options).get("html"))
    if not takes_stdout(files):
        _terminal(sys.stdout).print_lines(lines)
    _terminal(sys.stderr).print_lines(("", f"proctor: error: {one_line(each, 1000)}") for each in problems)
    write_reports(outcome, files)
    return USAGE_ERROR if problems else GREEN


def _terminal(stream: TextIO | None) -> Terminal:
    return Terminal(stream, timeout=float("inf"))  # a pager may take its time


def _show_progress(number: int, count: int) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(f"\x1b[Krun {number:,} of {count:,}" if count else "\x1b[K", end="\r", file=sys.stderr, flush=True)
