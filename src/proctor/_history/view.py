"""Builds what `history show` knows."""

import functools
import sqlite3
from collections import Counter, defaultdict

import msgspec
from msgspec.structs import replace

from proctor._history import database
from proctor._history.counts import TestCounts, count_tests
from proctor._history.explain import explain
from proctor._history.ids import key_of, likely_id
from proctor._history.quarantine import override_lines
from proctor._history.results import FAILED, RETRIED, SKIPPED
from proctor._history.runs import Run, all_runs, parse_labels
from proctor._model import statistics
from proctor._model.history_view import Cell, FailureGroup, History, Mark, MarkOutcome, Rate, RunBurst, TestHistory
from proctor._model.signatures import signature
from proctor._model.text import plural

_MOST_DETAILED = 50
_LONGEST_STRIP = 200
_MOST_BURSTS = 20

_interval = functools.cache(statistics.interval)


def build_view(db: sqlite3.Connection, text: str) -> History:
    with database.transaction(db, "DEFERRED"):
        names, runs = _matches(db, text), all_runs(db)
        counts = count_tests(db, runs, names)
        outline = functools.cache(_outline)  # most tests share their counts with many others
        tests = [(replace(outline(counts[number]), id=name), number) for number, name in names.items()]
        tests = sorted((entry for entry in tests if entry[0].runs), key=lambda entry: _rank(entry[0]))
        for test, number in tests[:_MOST_DETAILED]:
            _add_details(db, test, number, counts[number])
        view = History(tests=[test for test, _ in tests], text=text, runs=len(runs), bursts=_bursts(db, set(names)))
    if incomplete := sum(run.incomplete for run in runs.values()):
        view.remarks = [
            f"{plural(incomplete, 'run')} came from logs that do not name every result, so passes may be missing "
            "and rates leave those runs out; run pytest with -v or -rA, or keep its JUnit file."
        ]
    return view


def _matches(db: sqlite3.Connection, text: str) -> dict[int, str]:
    """Ids by number. A test known only from JUnit has no path, yet it is found by the node id that pytest gives it."""
    select = "SELECT number, coalesce(id, key) FROM tests WHERE instr(coalesce(id, key), ?)"
    key = key_of(text) if ".py" in text or "::" in text else text.replace("/", ".")
    if key == text or not key:
        return dict(db.execute(select, [text]))
    return dict(db.execute(f"{select} OR (id IS NULL AND instr(key, ?))", [text, key]))


def _outline(counts: TestCounts) -> TestHistory:
    by: dict[str, dict[str, Cell]] = {}
    for (name, value), count in sorted(counts.by_label.items()):
        by.setdefault(name, {})[value] = Cell(count.runs, count.failures)
    return TestHistory(
        id="",
        runs=counts.all.runs,
        failures=counts.all.failures,
        skips=counts.all.skips,
        flaky=counts.flaky,
        by=by,
        retried=counts.all.retried,
        unrated=counts.all.ran - counts.rated.ran,
        unrated_bad=counts.all.bad - counts.rated.bad,
        interval=_interval(counts.rated.bad, counts.rated.ran),
        remarks=explain(counts),
    )


def _rank(test: TestHistory) -> tuple[bool, float, int, bool, str]:
    """By the rate that the evidence supports, so that 30 in 100 comes before 1 in 2."""
    return not test.flaky, -test.interval[0], -test.bad, test.ran > 0, test.id


def _add_details(db: sqlite3.Connection, test: TestHistory, number: int, counts: TestCounts) -> None:
    values = Counter(name for name, _ in counts.by_trait)
    test.rates = [
        Rate(label=name, value=value, ran=count.ran, bad=count.bad, interval=_interval(count.bad, count.ran))
        for (name, value), count in sorted(counts.by_trait.items())
        if name in test.by or values[name] > 1
    ]
    messages = dict(db.execute("SELECT run, text FROM messages WHERE test = ?", [number]))
    test.strip = [_mark(run, flags, messages) for run, flags in counts.outcomes()[-_LONGEST_STRIP:]]
    test.failure_groups = _groups([run for run, _ in counts.outcomes(FAILED | RETRIED)], messages)
    if not test.ran and (reason := db.execute("SELECT reason FROM skips WHERE test = ?", [number]).fetchone()):
        test.remarks = [*test.remarks, f"The reason last given: {reason[0]}"]
    if test.flaky:
        only_junit = db.execute("SELECT 1 FROM tests WHERE key = ? AND id IS NULL", [test.id]).fetchone()
        rate = f": {counts.rated.bad} of {counts.rated.ran} runs were bad" if counts.rated.bad else ""
        test.override = override_lines(likely_id(test.id) if only_junit else test.id, f"flaky{rate}")


def _mark(run: Run, flags: int, messages: dict[int, str]) -> Mark:
    good: MarkOutcome = "skipped" if flags == SKIPPED else "passed"
    return Mark(
        outcome="failed" if flags & FAILED else "retried" if flags & RETRIED else good,
        time=run.time,
        source=run.source,
        commit=(run.revision or "").partition("+")[0] or None,
        attempt=run.attempt,
        labels=parse_labels(run.labels),
        message=messages.get(run.number, ""),
    )


def _groups(bad_runs: list[Run], messages: dict[int, str]) -> list[FailureGroup]:
    signatures = {message: signature(message) for message in {"", *messages.values()}}
    alike = defaultdict(list)
    for run in bad_runs:
        alike[signatures[messages.get(run.number, "")]].append(run)
    groups = [
        FailureGroup(
            signature=each or "(no message)",
            count=len(runs),
            example=messages.get(runs[-1].number, "(no message)"),
            first=runs[0].time,
            last=runs[-1].time,
        )
        for each, runs in alike.items()
    ]
    return sorted(groups, key=lambda group: (-group.count, -group.last))


def _bursts(db: sqlite3.Connection, tests: set[int]) -> list[RunBurst]:
    # A log may have the time of day and no date.
    select = """
        SELECT source, CASE WHEN b.time > 1e8 THEN b.time ELSE r.time END, detail, report, tests
        FROM bursts b JOIN runs r ON r.number = b.run ORDER BY 2 DESC
    """
    bursts = [
        RunBurst(source=source, time=time, detail=detail, report=report)
        for source, time, detail, report, hit in db.execute(select)
        if not tests.isdisjoint(msgspec.json.decode(hit))
    ]
    return bursts[:_MOST_BURSTS]
