"""Reads proctor's own summaries."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from proctor._history import results
from proctor._history.ids import key_of, plain_id
from proctor._history.results import FAILED, PASSED, RETRIED, SKIPPED, XFAILED, XPASSED, Result, RunInfo, Sink
from proctor._model.bursts import bursts_with_deaths
from proctor._model.summary import BAD, Step, Summary, TestResult

_BATCH = 5_000  # results at a time, which bounds the memory that a large run needs
_GOOD = {"passed": PASSED, "xfailed": XFAILED, "xpassed": PASSED | XPASSED}


def read_summary(summary: Summary, sink: Sink) -> RunInfo:
    steps = [step for step in summary.steps if step.state == "ran"]
    setups = {step.name: results.setup_of(_conditions(step)) for step in steps}
    entries = enumerate(_entries(summary, steps))  # each is a part of its own, since none is a retry of another
    while batch := list(itertools.islice(entries, _BATCH)):
        by_setup: dict[str, list[Result]] = defaultdict(list)
        ids = {}
        for part, (test_id, step_name, outcome, message) in batch:
            ids[key := key_of(test_id)] = plain_id(test_id)
            by_setup[setups.get(step_name, "")].append((key, outcome, message, part))
        for setup, found in by_setup.items():
            sink(found, ids, setup)

    info = RunInfo("summary", origin=origin_of_summary(summary), commit=summary.commit)
    info.time = summary.started if results.is_plausible(summary.started) else None
    suites = [step for step in steps if step.runner != "exec"]
    info.conditions = results.common_conditions(map(_conditions, suites or steps))
    if summary.branch:
        info.labels["branch"] = summary.branch
    if info.time and any(incident.kind == "burst" for incident in summary.incidents):
        info.bursts = list(bursts_with_deaths(summary))
        for burst, _ in info.bursts:
            burst.at += summary.started
    return info


def origin_of_summary(summary: Summary) -> str | None:
    """When its first step began, which is also the first timestamp in its JUnit file."""
    began = summary.started + (summary.steps[0].start if summary.steps else 0.0)
    return results.origin_of(began) if results.is_plausible(began) else None


def _entries(summary: Summary, steps: list[Step]) -> Iterator[tuple[str, str | None, int, str]]:
    yield from ((test.id, test.step, *_outcome(test)) for test in summary.tests if test.verdict != "not_run")
    for step in steps:
        yield from ((m.id, step.name, FAILED if m.verdict == "failed" else SKIPPED, m.message) for m in step.modules)


def _outcome(test: TestResult) -> tuple[int, str]:
    if test.verdict in _GOOD and not test.flaky:
        return _GOOD[test.verdict], ""
    if test.verdict == "skipped" and not test.flaky:
        return SKIPPED, test.attempts[-1].message if test.attempts else ""
    bad = (each.message or each.signal or each.verdict for each in reversed(test.attempts) if each.verdict in BAD)
    return PASSED | RETRIED if test.verdict in ("passed", "xpassed") else FAILED, next(bad, "")


def _conditions(step: Step) -> dict[str, str]:
    settings = step.settings
    options = [f"--leaks {settings.leaks}"] if settings.leaks != "report" else []
    options += [f"--env {name}={value}" for name, value in sorted(settings.env.items())]
    options += [f"--python {settings.python}"] if settings.python else []
    conditions = {"options": " ".join(options)}
    if step.runner != "exec":
        conditions |= {"mode": "parallel" if step.workers > 1 else "serial", "cpus": str(step.cpus or "")}
        conditions |= {"python": ".".join(step.python.split(".")[:2])}
    return conditions
