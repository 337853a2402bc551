"""Where a run's time and memory went, as sentences and short rankings for the terminal and the page."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from proctor._model.shards import without_parameters
from proctor._model.summary import Summary, TestResult
from proctor._model.text import plural, show_duration
from proctor._report.parts import Part, split
from proctor._report.text import one_line

_RANKED = 5
_LEAST_GROWTH = 20 << 20  # bytes; any worker gains this much from imports and caches
_LEAST_BLAME = 0.02  # the share of the growth that a test must have caused to be named


class Growth(NamedTuple):
    """Memory that the workers kept after their tests had ended."""

    total: int
    tests: list[tuple[str, int]]  # the test functions that added most, each with its bytes


def duration_of(test: TestResult) -> float:
    return sum(attempt.duration for attempt in test.attempts)


def time_sentences(summary: Summary) -> Iterator[str]:
    attempts = [attempt for test in summary.tests for attempt in test.attempts]
    workers = len({attempt.worker for attempt in attempts})
    collecting = sum(step.collection_duration for step in summary.steps)
    in_tests = f"{show_duration(sum(each.duration for each in attempts))} in {plural(len(summary.tests), 'test')}"
    yield (
        f"The run took {show_duration(summary.duration)}: "
        + (f"{show_duration(collecting)} collecting, and " if collecting else "")
        + (f"{in_tests} over {workers} workers." if workers > 1 else f"{in_tests}.")
    )
    measured = [(each.duration, each.cpu, each.cpu_wait or 0.0) for each in attempts if each.cpu is not None]
    if (total := sum(wall for wall, _, _ in measured)) > 0:
        idle = sum(max(0.0, wall - cpu - queued) for wall, cpu, queued in measured) / total
        for_cpu = sum(min(wall, queued) for wall, _, queued in measured) / total
        sentence = f"The tests spent {idle:.0%} of their time waiting (asleep, or for I/O or another process)"
        yield sentence + (f", and {for_cpu:.0%} more waiting for a CPU." if for_cpu >= 0.005 else ".")
    yield from dict(filter(None, map(_limit_on_workers, split(summary)[0]))).values()


def _limit_on_workers(part: Part) -> tuple[str, str] | None:
    """A step cannot end before its longest test does. If that is the limit, gives its id and a sentence."""
    if len(part.tests) < 2:
        return None
    longest = max(part.tests, key=duration_of)
    seconds, total = duration_of(longest), sum(map(duration_of, part.tests))
    workers = len({attempt.worker for test in part.tests for attempt in test.attempts})
    if workers == 1:
        workers = max(part.step.cpus, 2)  # what `-n auto` would give
    if not (seconds >= 0.1 and seconds <= total < seconds * workers):
        return None
    most = plural(math.ceil(total / seconds), "worker")
    return longest.id, (
        f"{one_line(longest.id)} limits -n: it alone takes {show_duration(seconds)} of the tests' "
        f"{show_duration(total)}, so more than {most} cannot end the run sooner."
    )


def slowest_tests(summary: Summary) -> list[TestResult]:
    return heapq.nlargest(_RANKED, (test for test in summary.tests if test.attempts), key=duration_of)


def slowest_fixtures(summary: Summary) -> list[tuple[str, float]]:
    totals: defaultdict[str, float] = defaultdict(float)
    for step in summary.steps:
        for name, seconds in step.fixture_durations.items():
            totals[name] += seconds
    return heapq.nlargest(_RANKED, (each for each in totals.items() if each[1] >= 0.005), key=lambda each: each[1])


def memory_growth(summary: Summary) -> Growth | None:
    """A function's parameters count together, since a small leak in each may add up to the largest."""
    gained: defaultdict[str, int] = defaultdict(int)
    for test in summary.tests:
        for attempt in test.attempts:
            if attempt.memory_gained:
                gained[without_parameters(test.id)] += attempt.memory_gained
    if (total := sum(gained.values())) < _LEAST_GROWTH:
        return None
    most = heapq.nlargest(_RANKED, gained.items(), key=lambda each: each[1])
    return Growth(total, [most[0], *(each for each in most[1:] if each[1] >= total * _LEAST_BLAME)])
