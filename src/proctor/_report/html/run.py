"""The page of one run. What must be read first is plain HTML; a script adds the timeline and the list of tests."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from proctor._model.settings import Settings
from proctor._model.spelling import option_words
from proctor._model.summary import BAD, Step, Summary
from proctor._report.html import payload, timeline
from proctor._report.html.marks import MARKS, TEST_MARKS
from proctor._report.html.page import render
from proctor._report.parts import is_repeated, place
from proctor._report.wording import run_word

_SCRIPTS = (
    "elements.js",
    "data.js",
    "address.js",
    "viewport.js",
    "painter.js",
    "timeline.js",
    "list.js",
    "processes.js",
    "details.js",
    "main.js",
)
_MOST_LISTED = 100  # incidents, steps, modules or failures in the plain HTML, which nothing compresses


class _Outcome(NamedTuple):
    mark: str
    title: str


_OUTCOMES = {  # by the word in the terminal's verdict line; the rest are ways of being stopped
    "green": _Outcome("passed", "Passed"),
    "red": _Outcome("failed", "Failed"),
    "no evidence": _Outcome("gate", "No evidence"),
    "nothing collected": _Outcome("not_run", "Nothing collected"),
    "internal error": _Outcome("error", "Internal error"),
    "usage error": _Outcome("error", "Usage error"),
}


def run_page(summary: Summary) -> bytes:
    laid_out = timeline.lay_out(summary)
    counts: Counter[str] = Counter(test.verdict for test in summary.tests)
    counts["flaky"] = sum(test.flaky for test in summary.tests)
    drawn = {bar.mark for row in laid_out.rows for bar in row.bars}
    return render(
        "run.html",
        styles=("run.css", "details.css"),
        scripts=_SCRIPTS,
        summary=summary,
        outcome=_outcome(summary),
        command=_command_line(summary),
        counts={mark: counts[mark] for mark in TEST_MARKS if counts[mark]},
        incidents=payload.by_urgency(summary.incidents),
        failures=[test for test in summary.tests if test.verdict in BAD],
        modules=list({(each.id, each.verdict): each for step in summary.steps for each in step.modules}.values()),
        steps=_worth_listing(summary.steps),
        repeated=is_repeated(summary),
        timeline=laid_out,
        legend={MARKS[mark].sign: mark for mark in MARKS if mark in drawn}.values(),
        payload=payload.pack(summary, laid_out),
        most=_MOST_LISTED,
        note=payload.note,
        place=place,
        step_command=_step_command,
        step_mark=timeline.step_mark,
    )


def _outcome(summary: Summary) -> _Outcome:
    word = run_word(summary)
    return _OUTCOMES.get(word, _Outcome("interrupted", word[0].upper() + word[1:]))


def _command_line(summary: Summary) -> str:
    if summary.plan is not None:
        return f"proctor plan {shlex.quote(summary.plan)}"
    if summary.steps and summary.command != "merge":
        return f"proctor {_step_command(summary.steps[0])}"
    return f"proctor {summary.command}".strip()


def _step_command(step: Step) -> str:
    command = "run" if step.runner == "pytest" else step.runner
    return shlex.join([command, *_options(step.settings), *(["--"] if step.runner == "exec" else []), *step.args])


def _options(settings: Settings) -> Iterator[str]:
    """The options that are not at their defaults, wherever they were given, as a command line would give them."""
    defaults = Settings()
    for name in settings.__struct_fields__:
        if name not in ("json", "junitxml") and getattr(settings, name) != getattr(defaults, name):
            yield from option_words(name, getattr(settings, name))


def _worth_listing(steps: list[Step]) -> list[Step]:
    """All the steps; of too many, the red ones before the others."""
    chosen = sorted(range(len(steps)), key=lambda index: not steps[index].exit_code)[:_MOST_LISTED]
    return [steps[index] for index in sorted(chosen)]
