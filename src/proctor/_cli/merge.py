"""`proctor merge`: join the shards of one run."""

import contextlib
import gc
import os
import sys
from pathlib import Path

import click

from proctor import __version__
from proctor._model import verdicts
from proctor._model.errors import UsageError
from proctor._model.summary import Incident, Summary
from proctor._report.files import write_reports
from proctor._report.merge.join import Given, merge
from proctor._report.terminal.closing import print_closing
from proctor._report.terminal.console import Terminal
from proctor._store.files import remove_stale
from proctor._store.runs import load_run, load_summary

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("files", metavar="SUMMARY...", nargs=-1, required=True)
@click.option("--json", "json_path", type=_FILE, help="Write the summary of the whole run to this file.")
@click.option("--junitxml", "--junit-xml", "junit_path", type=_FILE, help="Write the whole run as JUnit XML.")
def command(files: tuple[str, ...], json_path: Path | None, junit_path: Path | None) -> int:
    """Join the shards of one run, each the --json file of a run with --shard K/N.

    The status is 10 unless every selected test ran once, on one commit, and the whole meets the gates.
    """
    gc.disable()  # all that is read lives to the end, and looking for cycles in it takes longer the more there is
    json_paths, junit_paths = ([path] if path else [] for path in (json_path, junit_path))
    _clear(json_paths + junit_paths, files)
    try:
        summary = merge(_read(files))
    except UsageError as error:
        with contextlib.suppress(UsageError):
            write_reports(_refusal(error), json_paths, junit_paths)
        raise
    try:
        write_reports(summary, json_paths, junit_paths)
    finally:
        if Path("/dev/stdout") not in (json_path, junit_path):
            print_closing(summary, Terminal(sys.stdout, patience=float("inf")))
    return summary.exit_code


def _clear(outputs: list[Path], inputs: tuple[str, ...]) -> None:
    taken = {os.path.realpath(name) for name in inputs}
    for path in outputs:
        if os.path.realpath(path) in taken:
            raise UsageError(f"{path} is among the summaries to merge, so the result cannot be written to it")
    for path in outputs:
        try:
            remove_stale(path)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _read(names: tuple[str, ...]) -> list[Given]:
    files, faults = [], []
    for name in names:
        try:
            files.append(Given(name, load_run(name) if os.path.isdir(name) else load_summary(Path(name))))
        except UsageError as error:
            faults.append(str(error))
    if faults:
        raise UsageError("; ".join(faults))
    return files


def _refusal(error: UsageError) -> Summary:
    """A job that publishes the reports whatever happened must find them, and find them red."""
    return Summary(
        exit_code=verdicts.USAGE_ERROR,
        counts=verdicts.count([]),
        incidents=[Incident(kind="error", phase="run", detail=str(error), fatal=True)],
        version=__version__,
        command="merge",
    )


def main(args: list[str]) -> int:
    return command.main(args, prog_name="proctor merge", standalone_mode=False) or 0
