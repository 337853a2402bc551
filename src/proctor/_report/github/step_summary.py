"""The Markdown that GitHub Actions shows on a job's page."""

import html
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from proctor._model.summary import BAD, Summary
from proctor._model.text import shorten, show_duration
from proctor._report import wording
from proctor._report.parts import by_urgency, is_repeated, last_bad_attempt, split
from proctor._report.quarantine import quarantines
from proctor._report.text import escape_controls, first_line, one_line
from proctor._report.wording import VERDICT_WORDS, headline, place

_LIMIT = 1 << 20  # bytes; GitHub refuses a step's whole summary if it is larger
_ROWS_SHOWN = 100
_TEXTS_SHOWN = 30
_LONGEST_TEXT = 6_000
_CUT = b"The rest is left out; the log has it.\n\n"


def append_step_summary(summary: Summary, path: str) -> None:
    """Takes at most half of the room that is left, since more commands may follow in the step."""
    with open(path, "ab") as file:
        room = (_LIMIT - os.fstat(file.fileno()).st_size) // 2
        content = b"\n"
        for block in _blocks(summary):
            data = f"{block}\n\n".encode()
            if len(content) + len(data) + len(_CUT) > room:
                content += _CUT
                break
            content += data
        if len(content) <= room:
            file.write(content)


def _blocks(summary: Summary) -> Iterator[str]:
    """Each is whole by itself, so the text may end after any."""
    yield f"### {_escape(wording.verdict_line(summary))}"
    if reason := wording.reason_of(summary):
        yield f"Why: {_escape(one_line(reason, 1000))}"
    repeated, parts = is_repeated(summary), split(summary)[0]
    yield from _table(wording.SHARD_COLUMNS, list(map(wording.shard_row, summary.shards)))
    if summary.plan is not None:
        rows = [
            [
                place(part.step, repeated),
                wording.step_word(part.step),
                show_duration(part.step.duration),
                wording.step_account(part),
            ]
            for part in parts
        ]
        yield from _table(["step", "result", "time", "detail"], rows)
    incidents = [summary.incidents[index] for index in by_urgency(summary.incidents)]
    rows = [[headline(each), place(each, repeated), first_line(each.detail)] for each in incidents]
    yield from _table(["incident", "where", "detail"], rows)
    troubled = [
        (step, test, last_bad_attempt(test))
        for step, tests, _ in parts
        for test in tests
        if (test.verdict in BAD or test.flaky) and not test.quarantined
    ]
    rows = [
        [
            one_line(test.id),
            place(test, repeated),
            "flaky" if test.flaky else VERDICT_WORDS[test.verdict],
            first_line(attempt.message),
        ]
        for _, test, attempt in troubled
    ]
    yield from _table(["test", "where", "verdict", "message"], rows)
    rows = [
        [one_line(test.id), VERDICT_WORDS[test.verdict], each.title]
        for each in quarantines(summary)
        for test in each.tests
    ]
    yield from _table(["quarantined test", "verdict", "reason"], rows)
    texts = [(headline(each), each.report) for each in incidents if each.report and each.kind != "leak"]
    texts += (
        (test.id, wording.failure_text(step, attempt)) for step, test, attempt in troubled if test.verdict == "failed"
    )
    yield from (_folded(one_line(title), text) for title, text in texts[:_TEXTS_SHOWN] if text)
    yield from (f"Note: {_escape(one_line(note))}" for note in summary.notes)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A column with nothing in it is left out."""
    shown = rows[:_ROWS_SHOWN]
    if columns := [number for number in range(len(header)) if any(row[number] for row in shown)]:
        head, *body = (_row(_escape(row[number]) for number in columns) for row in [header, *shown])
        yield "\n".join([head, _row("---" for _ in columns), *body])
    if len(rows) > len(shown):
        yield f"And {len(rows) - len(shown):,} more."


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _folded(title: str, text: str) -> str:
    text = shorten(escape_controls(text), _LONGEST_TEXT).rstrip()
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return (
        f"<details><summary><code>{html.escape(title)}</code></summary>\n\n{fence}text\n{text}\n{fence}\n\n</details>"
    )


def _escape(line: str) -> str:
    """Markdown's own marks, and those that GitHub makes into formulas, emoji and links."""
    return re.sub(r"[\\`*_\[\]|~#$!@]|:(?=//|[\w+-]+:)|(?<=www)\.", r"\\\g<0>", html.escape(line, quote=False))
