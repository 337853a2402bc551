"""Self-contained HTML pages. Each opens offline, loads nothing else, and runs no script but its own."""

from collections.abc import Callable
from typing import Any

from proctor._model.diagnosis import Comparison, Explanation, Hunt
from proctor._model.history_view import History
from proctor._model.summary import Summary
from proctor._report.html.findings import compare_page, history_page, hunt_page, why_page
from proctor._report.html.run import run_page

__all__ = ["compare_page", "history_page", "hunt_page", "page_of", "run_page", "why_page"]

_PAGES: dict[type, Callable[[Any], bytes]] = {
    Summary: run_page,
    Comparison: compare_page,
    Explanation: why_page,
    Hunt: hunt_page,
    History: history_page,
}


def page_of(result: object) -> bytes:
    return _PAGES[type(result)](result)
