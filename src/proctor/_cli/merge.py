"""`proctor merge`: join the shards of one run."""

import contextlib
import gc
import os
import sys
from pathlib import Path

from proctor import __version__
from proctor._cli.arguments import Parser
from proctor._model import verdicts
from proctor._model.errors import UsageError
from proctor._model.summary import Incident, Summary
from proctor._report.files import is_stdout, write_reports
from proctor._report.merge.join import merge
from proctor._report.merge.shards import ShardRun
from proctor._report.terminal.closing import print_closing
from proctor._report.terminal.console import Terminal
from proctor._store.files import remove_stale
from proctor._store.runs import load_run, load_summary

_ABOUT = """Join the shards of one run. The status is 10 unless every selected test ran once, on one commit, and the
whole run meets the gates."""


def main(args: list[str]) -> int:
    parser = Parser("proctor merge", _ABOUT)
    parser.add_argument("files", metavar="SUMMARY", nargs="+", help="the --json file of a run with --shard K/N")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the summary of the whole run")
    parser.add_argument("--junitxml", "--junit-xml", metavar="FILE", type=Path, help="write the whole run as JUnit XML")
    options = parser.read(args)
    gc.disable()  # everything that is read lives to the end, so a search for garbage would only take time
    json_paths, junit_paths = ([path] if path else [] for path in (options.json, options.junitxml))
    _clear(json_paths + junit_paths, options.files)
    try:
        summary = merge(_read(options.files))
    except UsageError as error:
        with contextlib.suppress(UsageError):
            write_reports(_refusal(error), json_paths, junit_paths)
        raise
    try:
        write_reports(summary, json_paths, junit_paths)
    finally:
        if not any(map(is_stdout, json_paths + junit_paths)):
            print_closing(summary, Terminal(sys.stdout, timeout=float("inf")))
    return summary.exit_code


def _clear(outputs: list[Path], inputs: list[str]) -> None:
    taken = {os.path.realpath(name) for name in inputs}
    for path in outputs:
        if os.path.realpath(path) in taken:
            raise UsageError(f"{path} is among the summaries to merge, so the result cannot be written to it")
    for path in outputs:
        try:
            remove_stale(path)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _read(names: list[str]) -> list[ShardRun]:
    files, problems = [], []
    for name in names:
        try:
            files.append(ShardRun(name, load_run(name) if os.path.isdir(name) else load_summary(Path(name))))
        except UsageError as error:
            problems.append(str(error))
    if problems:
        raise UsageError("; ".join(problems))
    return files


def _refusal(error: UsageError) -> Summary:
    """A job that publishes the reports whatever happened must find them, and find them red."""
    return Summary(
        exit_code=verdicts.USAGE_ERROR,
        reason=str(error),
        counts=verdicts.count([]),
        incidents=[Incident(kind="error", phase="run", detail=str(error), fatal=True)],
        version=__version__,
        command="merge",
    )
