"""`proctor report`: show a recorded run."""

import sys

from proctor._cli.arguments import Parser
from proctor._report.files import report_files, takes_stdout, write_reports
from proctor._report.terminal.closing import print_closing
from proctor._report.terminal.console import Terminal
from proctor._store.runs import load_run


def main(args: list[str]) -> int:
    parser = Parser("proctor report", "Show a recorded run, with every failure in full.")
    parser.add_argument("run", metavar="RUN", nargs="?", help="its id, directory or summary file (the latest run)")
    parser.add_argument("--json", metavar="FILE", help="write the run's summary")
    parser.add_argument("--junitxml", "--junit-xml", metavar="FILE", help="write the run as JUnit XML")
    parser.add_argument("--html", metavar="FILE", help="write the run as one page that opens offline")
    parser.add_argument("--timings", action="store_true", help="show where the time and the memory went")
    options = parser.read(args)
    summary = load_run(options.run)
    files = report_files(json=options.json, junitxml=options.junitxml, html=options.html)
    write_reports(summary, files)
    if not takes_stdout(files):
        # A pager may wait as long as it likes: no test is running, and Ctrl-C works.
        print_closing(summary, Terminal(sys.stdout, timeout=float("inf")), timings=options.timings, full=True)
    return 0
