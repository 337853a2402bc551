"""Packs a run's data for the page's script, as gzipped JSON in base64.

The index, which the list and the timeline need, is unpacked as the page opens. Tracebacks, output and stacks lie in
chunks that are unpacked when one of their tests is opened. Base64 has no character that could end its element.
"""

import base64
import gzip
import heapq
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from proctor._model.summary import BAD, Attempt, Incident, Summary, TestResult
from proctor._model.text import shorten
from proctor._report.html.marks import MARKS, TEST_MARKS, category
from proctor._report.html.timeline import Timeline
from proctor._report.parts import by_urgency
from proctor._report.text import escape_controls, first_line

BUDGET = 9_000_000  # bytes; the rest of the page takes well under a million

_CHUNK = 250  # tests or incidents
_LIMITS = (200_000, 20_000, 4_000, 1_000, 300, 100, 20)  # characters of each text, tried until the budget holds
_FIRST_FEW = 20  # so many bad tests, and as many incidents, keep more text, since they are the ones that get read
_FIRST_FEW_FACTOR = 100
_NOTE_LENGTH = 160


class Payload(NamedTuple):
    blocks: dict[str, str]  # by the id of the element that holds each
    limit: int | None  # the length to which texts were cut for the budget's sake


class _TestEntry(Struct, omit_defaults=True, gc=False):
    id: str
    verdict: str
    flaky: bool = False
    step: str | None = None
    round: int = 1
    note: str = ""  # the first line of its message
    alone: str | None = None
    quarantined: str = ""
    shard: int | None = None
    memory: int = 0  # the highest peak of its attempts, in MiB


class _IncidentEntry(Struct, omit_defaults=True, gc=False):
    kind: str
    note: str  # for the search
    test: int | None = None


def pack(summary: Summary, timeline: Timeline) -> Payload:
    fixed = _packed(timeline)
    for limit in _LIMITS:
        blocks, size = {"timeline": fixed}, len(fixed)
        for name, content in _contents(summary, limit):
            blocks[name] = _packed(content)
            size += len(blocks[name])
            if size > BUDGET and limit != _LIMITS[-1]:
                break
        else:
            break
    return Payload(blocks, None if limit == _LIMITS[0] else limit)


def _packed(content: object) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(content), compresslevel=5, mtime=0)).decode()


def _contents(summary: Summary, limit: int) -> Iterator[tuple[str, object]]:
    tests, incidents = summary.tests, summary.incidents
    yield "index", _index(summary, min(limit, _NOTE_LENGTH))

    generous = min(limit * _FIRST_FEW_FACTOR, _LIMITS[0])
    troubled = (index for index, test in enumerate(tests) if test.flaky or test.verdict in BAD)
    first_tests = set(heapq.nsmallest(_FIRST_FEW, troubled, key=lambda index: _badness(tests[index])))
    for number, indexes in _chunks(len(tests)):
        limits = {index: generous if index in first_tests else limit for index in indexes}
        yield f"tests-{number}", [[_cut_attempt(each, limits[i]) for each in tests[i].attempts] for i in indexes]

    first_incidents = set(by_urgency(incidents)[:_FIRST_FEW])
    for number, indexes in _chunks(len(incidents)):
        limits = {index: generous if index in first_incidents else limit for index in indexes}
        yield f"incidents-{number}", [_cut_incident(incidents[index], limits[index]) for index in indexes]


def _badness(test: TestResult) -> int:
    return TEST_MARKS.index(category(test))


def _chunks(count: int) -> Iterator[tuple[int, range]]:
    return enumerate(range(first, min(first + _CHUNK, count)) for first in range(0, count, _CHUNK))


def _index(summary: Summary, note_length: int) -> dict[str, object]:
    tests = [
        _TestEntry(
            id=test.id,
            verdict=test.verdict,
            flaky=test.flaky,
            step=test.step,
            round=test.round,
            note=note(test, note_length),
            alone=test.alone,
            quarantined=first_line(test.quarantined),
            shard=test.shard,
            memory=round(max((each.memory for each in test.attempts), default=0) / 2**20),
        )
        for test in summary.tests
    ]
    incidents = [
        _IncidentEntry(each.kind, first_line(each.detail, note_length), owner)
        for each, owner in zip(summary.incidents, _owners(summary), strict=True)
    ]
    marks = {name: mark._asdict() for name, mark in MARKS.items()}
    roots = sorted({step.root for step in summary.steps if step.root})
    return {"tests": tests, "incidents": incidents, "marks": marks, "roots": roots, "chunk": _CHUNK}


def note(test: TestResult, length: int = _NOTE_LENGTH) -> str:
    """Why the test did not simply pass, in one line."""
    for attempt in reversed(test.attempts):
        if text := attempt.message.strip() or (attempt.signal and f"died of {attempt.signal}"):
            return first_line(text, length)
    return ""


def _owners(summary: Summary) -> Iterator[int | None]:
    """For each incident, the test that is its subject. Of a test that was selected twice, the one nearest in time."""
    subjects = {incident.subject for incident in summary.incidents}
    places: dict[tuple[str | None, str | None, int, int | None], list[int]] = {}
    for index, test in enumerate(summary.tests):
        if test.id in subjects:
            places.setdefault((test.id, test.step, test.round, test.shard), []).append(index)
    for incident in summary.incidents:
        found = places.get((incident.subject, incident.step, incident.round, incident.shard), [])
        yield min(((_distance(summary.tests[i], incident.at), i) for i in found), default=(0, None))[1]


def _distance(test: TestResult, moment: float) -> float:
    return min((abs(each.start + each.duration - moment) for each in test.attempts), default=float("inf"))


def _cut(text: str, limit: int) -> str:
    return text and escape_controls(shorten(text, limit))


def _cut_attempt(attempt: Attempt, limit: int) -> Attempt:
    """Times and sizes are rounded too: their last digits are noise, which no packing shrinks."""
    activities = [
        replace(each, name=_cut(each.name, limit), start=0.0, duration=round(each.duration, 4))
        for each in attempt.activities
    ]
    return replace(
        attempt,
        start=round(attempt.start, 2),
        duration=round(attempt.duration, 4),
        call_duration=0.0,
        memory=_round_size(attempt.memory),
        memory_gained=_round_size(attempt.memory_gained),
        message=_cut(attempt.message, limit),
        detail=_cut(attempt.detail, limit),
        output={name: _cut(text, limit) for name, text in attempt.output.items()},
        properties=[(name, _cut(value, limit)) for name, value in attempt.properties],
        activities=activities,
    )


def _round_size(size: int) -> int:
    return int(size / 2**17) * 2**17


def _cut_incident(incident: Incident, limit: int) -> Incident:
    processes = [
        replace(each, command=_cut(each.command, limit), stack=_cut(each.stack, limit)) for each in incident.processes
    ]
    detail = _cut(incident.detail, max(limit, _NOTE_LENGTH))
    return replace(incident, detail=detail, report=_cut(incident.report, limit), processes=processes)
