"""A run's quarantined tests, grouped by the reason that the settings give."""

from collections import defaultdict
from typing import NamedTuple

from proctor._model.summary import Summary, TestResult
from proctor._report.text import one_line


class Quarantine(NamedTuple):
    title: str  # the reason, and the last day if there is one
    tests: list[TestResult]


def quarantines(summary: Summary) -> list[Quarantine]:
    groups = defaultdict(list)
    for test in summary.tests:
        if test.quarantined:
            until = f", until {test.quarantined_until}" if test.quarantined_until else ""
            groups[test.quarantined + until].append(test)
    return [Quarantine(one_line(title, 120), tests) for title, tests in groups.items()]
