"""`proctor merge`: join the shards of one run."""

import gc
import os
import sys
from pathlib import Path

from proctor._cli.arguments import Parser
from proctor._model import verdicts
from proctor._model.errors import UsageError
from proctor._report.files import clear_reports, report_files, takes_stdout, write_refusal, write_reports
from proctor._report.merge.join import merge
from proctor._report.merge.shards import ShardRun
from proctor._report.terminal.closing import print_closing
from proctor._report.terminal.console import Terminal
from proctor._store.runs import load_run, load_summary

_ABOUT = """Join the shards of one run. The status is 10 unless every selected test ran once, on one commit, and the
whole run meets the gates."""


def main(args: list[str]) -> int:
    parser = Parser("proctor merge", _ABOUT)
    parser.add_argument("files", metavar="SUMMARY", nargs="+", help="the --json file of a run with --shard K/N")
    parser.add_argument("--json", metavar="FILE", help="write the summary of the whole run")
    parser.add_argument("--junitxml", "--junit-xml", metavar="FILE", help="write the whole run as JUnit XML")
    options = parser.read(args)
    gc.disable()  # everything that is read lives to the end, so a search for garbage would only take time
    files = report_files(json=options.json, junitxml=options.junitxml)
    for file in files:
        if os.path.realpath(file.path) in map(os.path.realpath, options.files):
            raise UsageError(f"{file.path} is among the summaries to merge, so the result cannot be written to it")
    try:
        clear_reports(files)
        summary = merge(_read(options.files))
    except UsageError as error:
        write_refusal("merge", verdicts.USAGE_ERROR, str(error), files)
        raise
    try:
        write_reports(summary, files)
    finally:
        if not takes_stdout(files):
            print_closing(summary, Terminal(sys.stdout, timeout=float("inf")))
    return summary.exit_code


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
