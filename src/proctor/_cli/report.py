"""`proctor report`: show a recorded run."""

import sys
from pathlib import Path

from proctor._cli.arguments import Parser
from proctor._report.files import is_stdout, write_reports
from proctor._report.terminal.closing import print_closing
from proctor._report.terminal.console import Terminal
from proctor._store.runs import load_run


def main(args: list[str]) -> int:
    parser = Parser("proctor report", "Show a recorded run, with every failure in full.")
    parser.add_argument("run", metavar="RUN", nargs="?", help="its id, directory or summary file (the latest run)")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the run's summary")
    parser.add_argument("--junitxml", "--junit-xml", metavar="FILE", type=Path, help="write the run as JUnit XML")
    parser.add_argument("--html", metavar="FILE", type=Path, help="write the run as one page that opens offline")
    parser.add_argument("--timings", action="store_true", help="show where the time and the memory went")
    options = parser.read(args)
    summary = load_run(options.run)
    paths = (options.json, options.junitxml, options.html)
    json_paths, junit_paths, html_paths = ([path] if path else [] for path in paths)
    write_reports(summary, json_paths, junit_paths, html_paths)
    if not any(map(is_stdout, paths)):
        # A pager may wait as long as it likes: no test is running, and Ctrl-C works.
        print_closing(summary, Terminal(sys.stdout, timeout=float("inf")), timings=options.timings, full=True)
    return 0
