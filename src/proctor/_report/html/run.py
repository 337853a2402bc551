"""The page of one run. What must be read first is plain HTML; a script adds the timeline and the list of tests."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from proctor._model.settings import Settings
from proctor._model.spelling import option_words
from proctor._model.summary import BAD, Step, Summary
from proctor._os import shell
from proctor._report.html import payload, timeline
from proctor._report.html.marks import MARKS, TEST_MARKS, category, status_mark
from proctor._report.html.page import render
from proctor._report.parts import by_urgency, is_repeated
from proctor._report.profile import memory_growth
from proctor._report.quarantine import quarantines
from proctor._report.wording import SHARD_COLUMNS, place, reason_of, run_word, shard_row

_Item = TypeVar("_Item")

_SCRIPTS = (
    "elements.js",
    "data.js",
    "address.js",
    "viewport.js",
    "painter.js",
    "timeline.js",
    "list.js",
    "processes.js",
    "nearby.js",
    "details.js",
    "main.js",
)
_NOT_SHOWN = ("json", "junitxml", "locks", "overrides")  # only a settings file can give the last two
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
    counts = Counter(map(category, summary.tests))
    steps = [(shard.index, step) for shard in summary.shards for step in shard.steps] or [
        (0, step) for step in summary.steps
    ]
    drawn = {bar.mark for row in laid_out.rows for bar in row.bars}
    return render(
        "run.html",
        styles=("run.css", "details.css"),
        scripts=_SCRIPTS,
        summary=summary,
        outcome=_outcome(summary),
        command=_command_line(summary),
        counts={mark: counts[mark] for mark in TEST_MARKS if counts[mark]},
        incidents=by_urgency(summary.incidents),
        failures=[test for test in summary.tests if category(test) in BAD],
        modules=list({(each.id, each.verdict): each for step in summary.steps for each in step.modules}.values()),
        reason=reason_of(summary),
        step_count=len(steps),
        steps=_worth_listing(steps, lambda each: each[1].exit_code),
        shards=[
            (shard, dict(zip(SHARD_COLUMNS, shard_row(shard), strict=True)))
            for shard in _worth_listing(summary.shards, lambda each: each.exit_code)
        ],
        quarantines=quarantines(summary),
        growth=memory_growth(summary),
        has_memory=any(attempt.memory for test in summary.tests for attempt in test.attempts),
        repeated=is_repeated(summary),
        timeline=laid_out,
        legend={MARKS[mark].sign: mark for mark in MARKS if mark in drawn}.values(),
        payload=payload.pack(summary, laid_out),
        most=_MOST_LISTED,
        note=payload.note,
        place=place,
        step_command=_step_command,
        status_mark=status_mark,
        step_mark=timeline.step_mark,
    )


def _outcome(summary: Summary) -> _Outcome:
    word = run_word(summary)
    return _OUTCOMES.get(word, _Outcome("interrupted", word[0].upper() + word[1:]))


def _command_line(summary: Summary) -> str:
    if summary.plan is not None:
        return f"proctor plan {shell.quote(summary.plan)}"
    if summary.steps and summary.command != "merge":
        return f"proctor {_step_command(summary.steps[0])}"
    return f"proctor {summary.command}".strip()


def _step_command(step: Step) -> str:
    command = "run" if step.runner == "pytest" else step.runner
    return shell.join([command, *_options(step.settings), *(["--"] if step.runner == "exec" else []), *step.args])


def _options(settings: Settings) -> Iterator[str]:
    """The options that are not at their defaults, wherever they were given, as a command line would give them."""
    defaults = Settings()
    for name in settings.__struct_fields__:
        if name not in _NOT_SHOWN and getattr(settings, name) != getattr(defaults, name):
            yield from option_words(name, getattr(settings, name))


def _worth_listing(items: list[_Item], status: Callable[[_Item], int]) -> list[_Item]:
    """All of them; of too many, those that are not green before the others."""
    chosen = sorted(range(len(items)), key=lambda index: not status(items[index]))[:_MOST_LISTED]
    return [items[index] for index in sorted(chosen)]
