"""Self-contained HTML pages. Each opens offline, loads nothing else, and runs no script but its own."""

from proctor._report.html.findings import compare_page, history_page, why_page
from proctor._report.html.run import run_page

__all__ = ["compare_page", "history_page", "run_page", "why_page"]
