"""Lays a run out as rows of bars. The page's script only has to draw them."""

import re
from collections import defaultdict
from typing import Literal, get_args

from msgspec import Struct

from proctor._model.summary import Step, Summary
from proctor._report.html.marks import status_mark
from proctor._report.parts import is_repeated
from proctor._report.text import one_line
from proctor._report.wording import place

RowKind = Literal["steps", "bursts", "incidents", "tests", "span", "process", "service", "leak"]

_MACHINE_ROWS = ("steps", "bursts", "incidents")
_MOST_ROWS = 6  # of one kind in one lane; beyond that, bars share the last
_JITTER = 0.001  # seconds by which bars that follow each other may seem to overlap
_LONGEST = 1e9  # seconds; keeps sums finite whatever a summary claims
_LABEL_LENGTH = 120
_FOLDERS = re.compile(r"(?<!\S)/\S*/")  # of a command's absolute paths, which would fill a short bar


class Bar(Struct, omit_defaults=True, gc=False):
    start: float
    duration: float
    mark: str  # a key of MARKS
    label: str = ""  # an attempt has none: it goes by its test's name
    test: int | None = None  # an index into the summary's tests
    attempt: int = 0
    incident: int | None = None


class Row(Struct):
    lane: str  # the worker; a shard or host for what concerns all its workers; "" for what concerns the whole run
    kind: RowKind
    machine: str  # the shard or host that the lane belongs to
    bars: list[Bar]  # in order of their start


class Timeline(Struct):
    rows: list[Row]
    pressure: list[tuple[float, float]]  # a time, and the share since the time before
    end: float
    timed: bool  # false where the summary has no start times, and each worker's attempts are laid end to end


_Groups = defaultdict[tuple[str, RowKind], list[Bar]]


def lay_out(summary: Summary) -> Timeline:
    timed = bool(summary.started) or any(attempt.start for test in summary.tests for attempt in test.attempts)
    groups: _Groups = defaultdict(list)
    _add_attempts(groups, summary, timed)
    if timed:
        _add_steps(groups, summary)
        _add_incidents(groups, summary, _end(groups, summary))
    rows = [
        Row(lane, kind, lane if kind in _MACHINE_ROWS else lane.rpartition("/")[0], bars)
        for lane, kind in sorted(groups, key=_row_order)
        for bars in _stack(groups[lane, kind])
    ]
    pressure = sorted((_seconds(each.at), round(min(max(each.pressure, 0), 1), 3)) for each in summary.samples)
    return Timeline(rows, pressure, _end(groups, summary), timed)


def step_mark(step: Step) -> str:
    return status_mark(step.exit_code) if step.state == "ran" else step.state


def _seconds(value: float) -> float:
    return round(value, 5) if 0 <= value < _LONGEST else 0.0


def _end(groups: _Groups, summary: Summary) -> float:
    ends = (bar.start + bar.duration for bars in groups.values() for bar in bars)
    moments = (_seconds(incident.at) for incident in summary.incidents)
    return max(_seconds(summary.duration), max(ends, default=0.0), max(moments, default=0.0))


def _add_attempts(groups: _Groups, summary: Summary, timed: bool) -> None:
    busy: defaultdict[str, float] = defaultdict(float)
    for index, test in enumerate(summary.tests):
        for number, attempt in enumerate(test.attempts):
            lane, duration = attempt.worker or "main", _seconds(attempt.duration)
            start = _seconds(attempt.start if timed else busy[lane])
            busy[lane] += duration
            mark = "flaky" if test.flaky and attempt.verdict == "passed" else attempt.verdict
            groups[lane, "tests"].append(Bar(start, duration, mark, test=index, attempt=number))
            for each in attempt.activities:
                name = _FOLDERS.sub("", each.name) if each.kind == "process" else each.name
                label = one_line(f"{name}: {each.outcome}" if each.outcome else name, _LABEL_LENGTH)
                bar = Bar(_seconds(each.start), _seconds(each.duration), each.kind, label, index, number)
                groups[lane, each.kind].append(bar)


def _add_steps(groups: _Groups, summary: Summary) -> None:
    if len(summary.steps) < 2:
        return
    repeated = is_repeated(summary)
    for lane, steps in [(shard.lane, shard.steps) for shard in summary.shards] or [("", summary.steps)]:
        for step in steps:
            if step.state == "ran":
                label = place(step, repeated) or step.runner
                groups[lane, "steps"].append(Bar(_seconds(step.start), _seconds(step.duration), step_mark(step), label))


def _add_incidents(groups: _Groups, summary: Summary, run_end: float) -> None:
    lanes: dict[int | None, str] = {shard.index: shard.lane for shard in summary.shards}
    ends: dict[int | None, float] = {
        shard.index: max(step.start + step.duration for step in shard.steps) for shard in summary.shards if shard.steps
    }
    for index, incident in enumerate(summary.incidents):
        start, lane = _seconds(incident.at), lanes.get(incident.shard, "")
        bar = Bar(start, 0.0, incident.kind, one_line(incident.detail, _LABEL_LENGTH), incident=index)
        if incident.kind == "leak":  # one that was never seen to end ran to the end of its shard or the run
            until = ends.get(incident.shard, run_end) if incident.until is None else incident.until
            bar.duration = _seconds(until - start)
            groups[incident.worker or (f"{lane}/main" if lane else "main"), "leak"].append(bar)
        elif incident.kind == "burst":
            bar.duration = _seconds((incident.until or start) - start)
            groups[lane, "bursts"].append(bar)
        elif start:
            groups[lane, "incidents"].append(bar)


def _row_order(key: tuple[str, RowKind]) -> tuple[list[str], str, int]:
    """The run's own rows, then the lanes with gw2 before gw10."""
    lane, kind = key
    padded = [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", lane)]
    return padded, lane, get_args(RowKind).index(kind)


def _stack(bars: list[Bar]) -> list[list[Bar]]:
    """Deal bars into as few rows as keep them from hiding each other."""
    rows: list[list[Bar]] = []
    ends: list[float] = []
    for bar in sorted(bars, key=lambda bar: (bar.start, -bar.duration)):
        for number, end in enumerate(ends):
            if end - bar.start <= max(_JITTER, min(bar.duration, rows[number][-1].duration) / 10):
                break
        else:
            if len(rows) < _MOST_ROWS:
                rows.append([])
                ends.append(0.0)
            number = len(rows) - 1
        rows[number].append(bar)
        ends[number] = max(ends[number], bar.start + bar.duration)
    return rows
