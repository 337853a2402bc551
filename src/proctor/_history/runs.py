"""The row that describes a run."""

import functools
import sqlite3
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from proctor._history.database import as_json
from proctor._history.results import RunInfo

# A workflow that one of these starts checks out its `head_sha`. A pull request's run tests a merge with the base, and
# events such as issue_comment and workflow_run report the default branch's commit whatever they check out.
_TESTS_HEAD_SHA = ("push", "schedule", "workflow_dispatch", "merge_group", "release", "create")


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
    kind: str
    source: str
    revision: str | None  # a commit, or COMMIT+DIGEST for an edited checkout
    attempt: int
    labels: str  # as JSON, since many runs share them and are counted together
    conditions: str
    incomplete: bool

    @property
    def code(self) -> str | None:
        """Equal for runs that are known to have tested the same code."""
        if self.kind == "github" and parse_labels(self.labels).get("event") not in _TESTS_HEAD_SHA:
            return self.source.rsplit("/", 2)[0]  # the workflow run, whose jobs and attempts share their code
        return self.revision


def next_run(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(number), 0) + 1 FROM runs").fetchone()[0])


def insert_run(
    db: sqlite3.Connection, number: int, fingerprint: str, kind: str, source: str, context: Context, info: RunInfo
) -> None:
    identity = [number, fingerprint, context.text, info.origin, kind, source]
    place = [info.time or time.time(), context.commit or info.commit, context.attempt]
    settings = [_dump_labels(info.labels | context.labels), _dump_labels(info.conditions), info.incomplete]
    db.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", [*identity, *place, *settings])


def update_run(db: sqlite3.Connection, number: int, fingerprint: str, context: Context, info: RunInfo) -> None:
    """Add what a second file says about a stored run. A local run keeps its own record of the checkout."""
    stored = "SELECT labels, conditions, revision, source LIKE 'local run %' FROM runs WHERE number = ?"
    labels, conditions, revision, is_local = db.execute(stored, [number]).fetchone()
    revision = context.commit or revision or (None if is_local else info.commit)
    labels = _dump_labels(info.labels | parse_labels(labels) | context.labels)
    conditions = _dump_labels(info.conditions | parse_labels(conditions))
    db.execute(
        "UPDATE runs SET fingerprint = ?, context = ?, kind = ?, revision = ?, attempt = ?,"
        " labels = ?, conditions = ? WHERE number = ?",
        [fingerprint, context.text, info.kind, revision, context.attempt, labels, conditions, number],
    )


def all_runs(db: sqlite3.Connection) -> dict[int, Run]:
    """A commit that was given in short becomes the one whole hash that it begins."""
    select = "SELECT number, time, kind, source, lower(revision), attempt, labels, conditions, unnamed_passes FROM runs"
    runs = {row[0]: Run._make(row) for row in db.execute(select)}
    commits = {run.revision for run in runs.values() if run.revision and "+" not in run.revision}
    hashes: dict[str, list[str]] = {}
    for commit in commits:
        if len(commit) >= 40:
            hashes.setdefault(commit[:7], []).append(commit)
    for number, run in runs.items():
        if (short := run.revision) and len(short) < 40:
            matches = [each for each in hashes.get(short[:7], ()) if each.startswith(short)]
            runs[number] = run._replace(revision=matches[0]) if len(matches) == 1 else run
    return runs


@functools.lru_cache(maxsize=1024)
def parse_labels(text: str) -> dict[str, str]:
    """The result is shared between callers, and must not be changed."""
    return msgspec.json.decode(text, type=dict[str, str])


def _dump_labels(labels: dict[str, str]) -> str:
    return as_json(dict(sorted(labels.items())))
