"""The Markdown that GitHub Actions shows on a job's page."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from proctor._model.summary import BAD, Summary
from proctor._model.text import shorten, show_duration
from proctor._report.parts import deciding_attempt, headline, is_repeated, place, split
from proctor._report.terminal.tables import step_account, step_word
from proctor._report.text import escape_controls, first_line, one_line
from proctor._report.wording import VERDICT_WORDS, verdict_line

_LIMIT = 1 << 20  # bytes; GitHub refuses a step's whole summary if it is larger
_ROWS_SHOWN = 100
_STORIES_SHOWN = 30
_LONGEST_STORY = 6_000
_CUT = b"The rest is left out; the log has it.\n\n"


def append_step_summary(summary: Summary, path: str) -> None:
    """Takes at most half of the room that is left, since more commands may follow in the step."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666)
    with open(descriptor, "ab") as file:
        room = (_LIMIT - os.fstat(descriptor).st_size) // 2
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
    yield f"### {_escape(verdict_line(summary)[1])}"
    repeated = is_repeated(summary)
    if summary.plan is not None:
        rows = [
            [
                place(part.step.name, part.step.round, repeated),
                step_word(part.step),
                show_duration(part.step.duration),
                step_account(part),
            ]
            for part in split(summary)[0]
        ]
        yield from _table(["step", "result", "time", "detail"], rows)
    incidents = sorted(summary.incidents, key=lambda each: (each.kind != "burst", each.kind == "leak"))
    rows = [[headline(each), place(each.step, each.round, repeated), first_line(each.detail)] for each in incidents]
    yield from _table(["incident", "step", "detail"], rows)
    tests = [test for test in summary.tests if test.verdict in BAD or test.flaky]
    rows = [
        [
            one_line(test.id),
            place(test.step, test.round, repeated),
            "flaky" if test.flaky else VERDICT_WORDS[test.verdict],
            first_line(next((each.message for each in reversed(test.attempts) if each.verdict in BAD), "")),
        ]
        for test in tests
    ]
    yield from _table(["test", "step", "verdict", "message"], rows)
    stories = [(headline(each), each.report) for each in incidents if each.report and each.kind != "leak"]
    stories += ((one_line(test.id), deciding_attempt(test).detail) for test in tests if test.verdict == "failed")
    yield from (_folded(title, text) for title, text in stories[:_STORIES_SHOWN] if text)
    yield from (f"Note: {_escape(one_line(note))}" for note in summary.notes)


def _table(header: list[str], rows: Sequence[list[str]]) -> Iterator[str]:
    shown = rows[:_ROWS_SHOWN]
    if columns := [number for number in range(len(header)) if any(row[number] for row in shown)]:
        head, *body = (_row(_escape(row[number]) for number in columns) for row in [header, *shown])
        yield "\n".join([head, _row("---" for _ in columns), *body])
    if len(rows) > len(shown):
        yield f"And {len(rows) - len(shown):,} more."


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _folded(title: str, text: str) -> str:
    text = shorten(escape_controls(text), _LONGEST_STORY).rstrip()
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    title = title.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return f"<details><summary><code>{title}</code></summary>\n\n{fence}text\n{text}\n{fence}\n\n</details>"


def _escape(line: str) -> str:
    """Besides Markdown's own marks, what GitHub makes into formulas, emoji and links."""
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*_\[\]|~#$!@]|:(?=//|[\w+-]+:)|(?<=www)\.", r"\\\g<0>", line)
