"""The closing report's sections on single tests: failures, retries, tests not run, rechecks and quarantine."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from proctor._model import verdicts
from proctor._model.summary import BAD, Attempt, Incident, Step, Summary, TestResult
from proctor._model.text import plural, show_duration
from proctor._report.parts import Part, deciding_attempt
from proctor._report.quarantine import Quarantine, quarantines
from proctor._report.terminal.layout import Layout
from proctor._report.text import first_line, one_line
from proctor._report.wording import VERDICT_WORDS, failure_text, place, tally, with_asides

_TESTS_SHOWN = 30
_UNRUN_SHOWN = 10
_OUTPUT_LINES_SHOWN = 20
_QUARANTINES_SHOWN = 3


def name_of(layout: Layout, test: TestResult, *asides: str) -> str:
    """The test's id, and where in the run it is. A command in a plan has its step's name as its id."""
    where = place(replace(test, step=None) if test.step == test.id else test, layout.repeated)
    return with_asides(one_line(test.id), where, "quarantined" if test.quarantined else "", *asides)


def show_failures(layout: Layout, parts: Sequence[Part], in_bursts: Sequence[Incident], on_screen: Step | None) -> None:
    """The tracebacks that neither the runner nor an incident has printed."""
    in_a_burst = {(each.step, each.round, each.subject) for each in in_bursts}
    seen = set()
    for step, tests, incidents in parts:
        if (step.reported and not layout.full) or (step.runner == "exec" and step is on_screen):
            continue
        explained = {each.subject for each in incidents if each.kind in ("crash", "timeout", "memory", "error")}
        for module in step.modules:
            if module.verdict == "failed" and module.id not in explained:
                layout.heading(f"error in collect: {one_line(module.id)}", "red")
                layout.text(module.detail or module.message, 2)
        for test in tests:
            if test.verdict not in BAD or (test.verdict != "failed" and test.id in explained):
                continue
            attempt = deciding_attempt(test)
            failure = (test.step, test.id, attempt.message, attempt.detail)
            if failure in seen or ((test.step, test.round, test.id) in in_a_burst and not layout.full):
                continue
            seen.add(failure)
            layout.heading(f"{_outcome(attempt)}: {name_of(layout, test)}", "yellow" if test.quarantined else "red")
            if step.runner == "exec" and not layout.full:  # all its output was passed on, but may be far above
                layout.text("\n".join(failure_text(step, attempt).split("\n")[-_OUTPUT_LINES_SHOWN:]), 2)
            else:
                _show_attempt(layout, attempt, 2)


def show_retries(layout: Layout, summary: Summary) -> None:
    if not (retried := [test for test in summary.tests if len(test.attempts) > 1]):
        return
    flaky = sum(test.flaky for test in retried)
    layout.heading(f"{plural(len(retried), 'test')} retried" + (f", {flaky:,} flaky" if flaky else ""), "yellow")
    for test in retried:
        layout.text(f"{'flaky' if test.flaky else VERDICT_WORDS[test.verdict]}: {name_of(layout, test)}", style="bold")
        for number, attempt in enumerate(test.attempts, 1):
            where = "" if attempt.worker == "main" else f" on {one_line(attempt.worker)}"
            message = f": {first_line(attempt.message)}" if attempt.message else ""
            took = show_duration(attempt.duration)
            layout.text(f"attempt {number}: {_outcome(attempt)}{where} after {took}{message}", 2)
            if layout.full and attempt.verdict == "failed" and attempt is not deciding_attempt(test):
                _show_attempt(layout, attempt, 6)


def show_unrun(layout: Layout, parts: Sequence[Part]) -> None:
    """Leaves out the tests that an incident has named: one that was cut short, or those that a gate lists."""
    unrun: list[TestResult] = []
    for step, tests, incidents in parts:
        named = {each.subject for each in incidents if each.kind == "interrupted"}
        if not layout.full:
            named |= {line for each in incidents if each.kind == "gate" for line in each.report.split("\n")}
        if step.gated and step.state == "ran":
            unrun += (test for test in tests if test.verdict == "not_run" and test.id not in named)
    if not unrun:
        return
    layout.heading(f"{plural(len(unrun), 'test')} not run", "yellow")
    if layout.fits(unrun, _UNRUN_SHOWN):
        layout.text("\n".join(name_of(layout, test) for test in unrun))
    else:
        modules = Counter(test.module or test.id for test in unrun)
        layout.listing([f"{count:,} of {one_line(module)}" for module, count in modules.items()], _UNRUN_SHOWN)


def show_bad_tests(layout: Layout, summary: Summary) -> None:
    """A line for each, to find them again after long reports or many steps."""
    if not (bad := [test for test in summary.tests if test.verdict in BAD and not test.quarantined]):
        return
    layout.heading(plural(len(bad), "bad test"), "red")
    for test in layout.first(bad, _TESTS_SHOWN):
        message = first_line(deciding_attempt(test).message, 120)
        layout.text(f"{VERDICT_WORDS[test.verdict]:9}  {name_of(layout, test)}" + (f": {message}" if message else ""))
    layout.count_rest(bad, _TESTS_SHOWN)


def show_rechecks(layout: Layout, summary: Summary) -> None:
    if not (rechecked := [(test, test.alone) for test in summary.tests if test.alone]):
        return
    layout.heading("each bad test again, alone")
    rows = [[VERDICT_WORDS[test.verdict], VERDICT_WORDS[alone], name_of(layout, test)] for test, alone in rechecked]
    layout.table([["in the run", "alone", "test"], *rows], "<<<")
    if any(alone == "passed" for _, alone in rechecked):
        layout.text("A test that passes alone is hurt by others, or fails at random: `proctor why TEST` tells which.")


def show_history(layout: Layout, history: Mapping[str, str]) -> None:
    if history:
        layout.heading("from earlier runs")
        layout.listing([f"{one_line(name)}: {sentence}" for name, sentence in history.items()], _TESTS_SHOWN)


def show_quarantine(layout: Layout, summary: Summary) -> None:
    """All on one line; in the full report, a line for each reason."""
    entries = [_quarantine_entry(layout, group) for group in quarantines(summary)]
    if not layout.fits(entries, _QUARANTINES_SHOWN):
        entries[_QUARANTINES_SHOWN:] = [f"{len(entries) - _QUARANTINES_SHOWN} more reasons in `proctor report`"]
    for line in entries if layout.full or not entries else ["; ".join(entries)]:
        layout.text(f"proctor: quarantined: {line}", style="yellow")


def _quarantine_entry(layout: Layout, group: Quarantine) -> str:
    ids = list(dict.fromkeys(test.id for test in group.tests))
    names = ", ".join(map(one_line, ids)) if layout.fits(ids, 1) else f"{one_line(ids[0])} and {len(ids) - 1:,} more"
    return f"{names} ({tally(verdicts.count(group.tests))}): {group.title}"


def _outcome(attempt: Attempt) -> str:
    word = VERDICT_WORDS[attempt.verdict]
    return f"{word} in {attempt.phase}" if attempt.verdict in BAD and attempt.phase not in ("call", "run") else word


def _show_attempt(layout: Layout, attempt: Attempt, indent: int) -> None:
    layout.text(attempt.detail or attempt.message, indent)
    for name, text in attempt.output.items():
        if text.strip() and text.strip() not in attempt.detail:
            layout.text(f"captured {one_line(name)}:", indent, "dim")
            layout.text(text, indent + 2)
