"""A run's quarantined tests, grouped by the reason that the settings give."""

import time
from collections import defaultdict
from typing import NamedTuple

from proctor._model.summary import Summary, TestResult
from proctor._report.text import one_line


class Quarantine(NamedTuple):
    reason: str
    until: str  # an ISO date, or ""
    expired: bool  # the run began after that date
    tests: list[TestResult]

    @property
    def title(self) -> str:
        date = f", {'expired on' if self.expired else 'until'} {self.until}" if self.until else ""
        return one_line(self.reason + date, 120)


def quarantines(summary: Summary) -> list[Quarantine]:
    """Those whose date has passed come first."""
    groups = defaultdict(list)
    for test in summary.tests:
        if test.quarantined:
            groups[test.quarantined, test.quarantined_until].append(test)
    try:
        today = time.strftime("%Y-%m-%d", time.localtime(summary.started))
    except (OverflowError, OSError, ValueError):  # a summary may claim any time
        today = ""
    found = [Quarantine(reason, until, "" < until < today, tests) for (reason, until), tests in groups.items()]
    return sorted(found, key=lambda each: not each.expired)
