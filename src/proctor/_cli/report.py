"""`proctor report`: show a recorded run."""

import sys
from pathlib import Path

import click

from proctor._report.files import write_reports
from proctor._report.terminal.closing import print_closing
from proctor._report.terminal.console import Terminal
from proctor._store.runs import load_run

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("run", required=False)
@click.option("--json", "json_path", type=_FILE, help="Write the run's summary to this file.")
@click.option("--junitxml", "--junit-xml", "junit_path", type=_FILE, help="Write the run as JUnit XML.")
@click.option("--html", "html_path", type=_FILE, help="Write the run as one page that opens offline.")
@click.option("--timings", is_flag=True, help="Add the table of each test's times.")
def command(
    run: str | None, json_path: Path | None, junit_path: Path | None, html_path: Path | None, timings: bool
) -> None:
    """Show a recorded run. RUN is its id, its directory or a summary file; without it, the latest run."""
    summary = load_run(run)
    paths = [[path] if path else [] for path in (json_path, junit_path, html_path)]
    write_reports(summary, *paths)
    if Path("/dev/stdout") not in (json_path, junit_path, html_path):
        # A pager may wait as long as it likes: no test is running, and Ctrl-C works.
        print_closing(summary, Terminal(sys.stdout, patience=float("inf")), timings=timings, full=True)


def main(args: list[str]) -> int:
    return command.main(args, prog_name="proctor report", standalone_mode=False) or 0
