"""The row that describes a run."""

import sqlite3
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from proctor._history.results import Facts
from proctor._history.sheet import as_json


@dataclass(frozen=True)
class Context:
    """What the user, or GitHub, says about a run. It wins over what the run says about itself."""

    commit: str | None = None
    attempt: int = 1
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return as_json([self.commit, self.attempt, sorted(self.labels.items())])


class Run(NamedTuple):
    number: int
    time: float
    revision: str | None
    labels: str  # as JSON, since many runs share them and are counted together
    conditions: str
    unnamed_passes: bool


def next_run(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(number), 0) + 1 FROM runs").fetchone()[0])


def insert_run(
    db: sqlite3.Connection, number: int, fingerprint: str, kind: str, source: str, context: Context, facts: Facts
) -> None:
    identity = [number, fingerprint, context.text, facts.origin, kind, source]
    place = [facts.time or time.time(), context.commit or facts.commit, context.attempt]
    settings = [_sorted(facts.labels | context.labels), _sorted(facts.conditions), facts.unnamed_passes]
    db.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", [*identity, *place, *settings])


def claim_run(db: sqlite3.Connection, number: int, fingerprint: str, context: Context, facts: Facts) -> None:
    """Give a run that the history has the context of another file about it. An edited checkout stays one."""
    stored = "SELECT labels, conditions, revision, source LIKE 'local run %' FROM runs WHERE number = ?"
    labels, conditions, revision, is_local = db.execute(stored, [number]).fetchone()
    revision = context.commit or revision or (None if is_local else facts.commit)
    labels = _sorted(facts.labels | labels_of(labels) | context.labels)
    conditions = _sorted(facts.conditions | labels_of(conditions))
    db.execute(
        "UPDATE runs SET fingerprint = ?, context = ?, kind = ?, revision = ?, attempt = ?,"
        " labels = ?, conditions = ? WHERE number = ?",
        [fingerprint, context.text, facts.kind, revision, context.attempt, labels, conditions, number],
    )


def all_runs(db: sqlite3.Connection) -> dict[int, Run]:
    rows = db.execute("SELECT number, time, lower(revision), labels, conditions, unnamed_passes FROM runs")
    runs = {row[0]: Run._make(row) for row in rows}
    whole = _unabbreviated({run.revision for run in runs.values() if run.revision and "+" not in run.revision})
    if whole:
        runs |= {n: run._replace(revision=whole[run.revision]) for n, run in runs.items() if run.revision in whole}
    return runs


def _unabbreviated(commits: set[str]) -> dict[str | None, str]:
    """For each commit that was given in short, the one whole hash that it begins."""
    short = {commit for commit in commits if 7 <= len(commit) < 40}
    lengths = {len(commit) for commit in short}
    found: dict[str | None, list[str]] = {}
    for commit in commits - short:
        for length in lengths:
            if commit[:length] in short:
                found.setdefault(commit[:length], []).append(commit)
    return {prefix: matches[0] for prefix, matches in found.items() if len(matches) == 1}


def labels_of(text: str) -> dict[str, str]:
    return msgspec.json.decode(text, type=dict[str, str])


def _sorted(labels: dict[str, str]) -> str:
    return as_json(dict(sorted(labels.items())))
