"""Builds what `history show` knows."""

import functools
import sqlite3
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from proctor._history import database
from proctor._history.identity import key_of
from proctor._history.remarks import remarks_on
from proctor._history.results import FAILED, PASSED, RETRIED
from proctor._history.runs import Run, labels_of
from proctor._history.sheet import as_json
from proctor._history.tally import Tallies, Tally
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
        names = _matches(db, text)
        tallies = Tallies(db)
        outlines: dict[int, TestHistory] = {}  # by the identity of the tally, which `found` keeps alive
        found = list(tallies.of(names))
        tests = []
        for number, tally in found:
            if id(tally) not in outlines:
                outlines[id(tally)] = _outline(tally)
            tests.append((replace(outlines[id(tally)], id=names[number]), number, tally))
        tests.sort(key=lambda entry: _rank(entry[0]))
        for test, number, tally in tests[:_MOST_DETAILED]:
            _add_details(db, test, number, tally)
        view = History(tests=[test for test, _, _ in tests], text=text, runs=len(tallies.runs))
        view.bursts = _bursts(db, set(names))
    if quiet := sum(run.unnamed_passes for run in tallies.runs.values()):
        view.remarks = [
            f"{plural(quiet, 'run')} came from logs that name no test that passed, so rates may read too high; "
            "run pytest with -v or -rA, or keep its JUnit file."
        ]
    return view


def _matches(db: sqlite3.Connection, text: str) -> dict[int, str]:
    """Ids by number. A test known only from JUnit has no path, yet it is found by the node id that pytest gives it."""
    select = "SELECT number, coalesce(id, key) FROM tests WHERE instr(coalesce(id, key), ?)"
    key = key_of(text) if ".py" in text or "::" in text else text.replace("/", ".")
    if key == text or not key:
        return dict(db.execute(select, [text]))
    return dict(db.execute(f"{select} OR (id IS NULL AND instr(key, ?))", [text, key]))


def _outline(tally: Tally) -> TestHistory:
    return TestHistory(
        id="",
        runs=tally.runs,
        failures=tally.failures,
        skips=tally.skips,
        flaky=tally.flaky,
        by={
            name: {value: Cell(count.runs, count.failures) for value, count in values.items()}
            for name, values in tally.by_trait(labels_only=True).items()
        },
        retried=tally.retried,
        interval=_interval(tally.bad, tally.ran),
        remarks=remarks_on(tally),
    )


def _rank(test: TestHistory) -> tuple[bool, float, int, bool, str]:
    """By the rate that the evidence supports, so that 30 in 100 comes before 1 in 2."""
    return not test.flaky, -test.interval[0], -test.bad, test.ran > 0, test.id


def _add_details(db: sqlite3.Connection, test: TestHistory, number: int, tally: Tally) -> None:
    test.rates = [
        Rate(label=name, value=value, ran=count.ran, bad=count.bad, interval=_interval(count.bad, count.ran))
        for name, values in tally.by_trait().items()
        if name in test.by or len(values) > 1
        for value, count in values.items()
    ]
    messages = dict(db.execute("SELECT run, text FROM messages WHERE test = ?", [number]))
    outcomes = list(tally.outcomes())
    test.strip = _strip(db, outcomes[-_LONGEST_STRIP:], messages)
    test.failure_groups = _groups([run for run, flags in outcomes if flags & (FAILED | RETRIED)], messages)
    if not tally.ran and (reason := db.execute("SELECT reason FROM skips WHERE test = ?", [number]).fetchone()):
        test.remarks = [*test.remarks, f"The reason last given: {reason[0]}"]


def _strip(db: sqlite3.Connection, outcomes: list[tuple[Run, int]], messages: dict[int, str]) -> list[Mark]:
    select = "SELECT number, source, attempt FROM runs WHERE number IN (SELECT value FROM json_each(?))"
    rows = {row[0]: row for row in db.execute(select, [as_json([run.number for run, _ in outcomes])])}
    return [
        Mark(
            outcome=_outcome(flags),
            time=run.time,
            source=rows[run.number][1],
            commit=(run.revision or "").partition("+")[0] or None,
            attempt=rows[run.number][2],
            labels=labels_of(run.labels),
            message=messages.get(run.number, ""),
        )
        for run, flags in outcomes
    ]


def _outcome(flags: int) -> MarkOutcome:
    if flags & (FAILED | RETRIED):
        return "failed" if flags & FAILED else "retried"
    return "passed" if flags & PASSED else "skipped"


def _groups(bad_runs: list[Run], messages: dict[int, str]) -> list[FailureGroup]:
    shapes = {message: signature(message) for message in {"", *messages.values()}}
    alike = defaultdict(list)
    for run in bad_runs:
        alike[shapes[messages.get(run.number, "")]].append(run)
    groups = [
        FailureGroup(
            signature=shape or "(no message)",
            count=len(runs),
            example=messages.get(runs[-1].number, "(no message)"),
            first=runs[0].time,
            last=runs[-1].time,
        )
        for shape, runs in alike.items()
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
