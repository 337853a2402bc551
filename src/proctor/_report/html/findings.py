"""The pages of `compare`, `why`, `hunt` and `history show`: rates of failure, each with its interval drawn."""

import math
from collections.abc import Iterable

from proctor._model.diagnosis import CauseName, Comparison, Explanation, Hunt
from proctor._model.history_view import History, TestHistory
from proctor._os import shell
from proctor._report.html.page import render

_STYLES = ("findings.css",)
_MOST_TESTS = 1000  # rows of the ranking; the worst come first
_TITLES: dict[CauseName, str] = {
    "always": "It always fails",
    "order": "It fails after other tests",
    "needs": "It needs other tests to run first",
    "repeat": "It fails the second time",
    "cpus": "It fails on fewer CPUs",
    "load": "It fails under load",
    "parallel": "It fails beside other tests",
    "hash-seed": "It depends on the hash seed",
    "file": "It trips on a file from an earlier run",
    "port": "Its port is in use",
    "env": "It depends on the environment",
    "limit": "It runs into a resource limit",
    "date": "It depends on the date",
    "seed": "It depends on a random seed",
    "threads": "Its threads race",
    "listing-order": "It depends on the order of a folder's listing",
    "random": "It fails at random",
    "not-reproduced": "Not reproduced",
}


class Scale:
    """An axis from 0 to a round rate that holds all the intervals of one table."""

    def __init__(self, intervals: Iterable[tuple[float, float]]) -> None:
        highest = max((high for _, high in intervals), default=0) or 1
        power = 10.0 ** math.floor(math.log10(highest))
        self.top = next(factor * power for factor in (1, 2, 4, 6, 8, 10) if factor * power >= highest * (1 - 1e-9))

    def place(self, rate: float) -> str:
        return f"{100 * rate / self.top:.2f}%"

    def label(self, share: float) -> str:
        """The rate at this share of the axis."""
        return f"{100 * share * self.top:.10f}".rstrip("0").rstrip(".") + "%"


def compare_page(comparison: Comparison) -> bytes:
    command = shell.join(["proctor", "compare", *_compare_arguments(comparison)])
    return render("compare.html", styles=_STYLES, comparison=comparison, command=command, Scale=Scale)


def _compare_arguments(comparison: Comparison) -> list[str]:
    arms = comparison.arms
    if not comparison.command:
        return [word for arm in arms for word in ("--counts", f"{arm.name}={arm.failures}/{arm.trials}")]
    options = comparison.options or ["--trials", str(max(arm.trials for arm in arms))]
    return [
        *options,
        *(word for arm in arms for word in ("--arm", f"{arm.name}={arm.options}")),
        "--",
        *comparison.command,
    ]


def why_page(explanation: Explanation) -> bytes:
    command = shell.join(["proctor", "why", explanation.test])
    return render("why.html", styles=_STYLES, explanation=explanation, command=command, titles=_TITLES, Scale=Scale)


def hunt_page(hunt: Hunt) -> bytes:
    command = shell.join(["proctor", "hunt", *hunt.command])
    return render("hunt.html", styles=_STYLES, hunt=hunt, command=command, titles=_TITLES, Scale=Scale)


def history_page(view: History) -> bytes:
    tests = view.tests[:_MOST_TESTS]
    command = shell.join(["proctor", "history", "show", *([view.text] if view.text else [])])
    return render(
        "history.html", styles=_STYLES, command=command, view=view, tests=tests, standing=_standing, Scale=Scale
    )


def _standing(test: TestHistory) -> str:
    """The mark that sums up a test's history."""
    if test.flaky:
        return "flaky"
    if test.failures:
        return "failed"
    return "passed" if test.ran else "skipped"
