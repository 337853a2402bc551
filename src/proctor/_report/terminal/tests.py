"""The closing report's account of single tests: failures, retries, tests not run and rechecks."""

from collections import Counter
from collections.abc import Mapping, Sequence

from proctor._model.summary import BAD, Attempt, Incident, Summary, TestResult
from proctor._model.text import plural, show_duration
from proctor._report.parts import Part, deciding_attempt, place
from proctor._report.terminal.layout import Layout
from proctor._report.text import first_line, one_line
from proctor._report.wording import VERDICT_WORDS

_TESTS_SHOWN = 30
_UNRUN_SHOWN = 10


def show_failures(layout: Layout, parts: Sequence[Part], in_bursts: Sequence[Incident]) -> None:
    """The tracebacks that neither the runner nor an incident has printed."""
    grouped = {(each.step, each.round, each.subject) for each in in_bursts}
    seen = set()
    for step, tests, incidents in parts:
        if step.reported and not layout.full:
            continue
        explained = {each.subject for each in incidents if each.kind in ("crash", "timeout", "error")}
        for module in step.modules:
            if module.verdict == "failed" and module.id not in explained:
                layout.heading(f"error in collect: {one_line(module.id)}", "red")
                layout.text(module.detail or module.message, 2)
        for test in tests:
            if test.verdict not in BAD or (test.verdict != "failed" and test.id in explained):
                continue
            attempt = deciding_attempt(test)
            story = (test.step, test.id, attempt.message, attempt.detail)
            if story in seen or ((test.step, test.round, test.id) in grouped and not layout.full):
                continue
            seen.add(story)
            if step.runner == "exec" and not layout.full:
                continue  # its output was passed on, and the list of bad tests has its status
            layout.heading(f"{_outcome(attempt)}: {_name(layout, test)}", "red")
            _show_attempt(layout, attempt, 2)


def show_retries(layout: Layout, summary: Summary) -> None:
    if not (retried := [test for test in summary.tests if len(test.attempts) > 1]):
        return
    flaky = sum(test.flaky for test in retried)
    layout.heading(f"{plural(len(retried), 'test')} retried" + (f", {flaky:,} flaky" if flaky else ""), "yellow")
    for test in retried:
        layout.text(f"{'flaky' if test.flaky else VERDICT_WORDS[test.verdict]}: {_name(layout, test)}", style="bold")
        for number, attempt in enumerate(test.attempts, 1):
            where = "" if attempt.worker == "main" else f" on {one_line(attempt.worker)}"
            message = f": {first_line(attempt.message)}" if attempt.message else ""
            layout.text(
                f"attempt {number}: {_outcome(attempt)}{where} after {show_duration(attempt.duration)}{message}", 2
            )
            if layout.full and attempt.verdict == "failed" and attempt is not deciding_attempt(test):
                _show_attempt(layout, attempt, 6)


def show_unrun(layout: Layout, parts: Sequence[Part]) -> None:
    unrun = [
        test
        for step, tests, incidents in parts
        if step.gated and step.state == "ran"
        for listed in [{line for each in incidents if each.kind == "gate" for line in each.report.split("\n")}]
        for test in tests
        if test.verdict == "not_run" and (layout.full or test.id not in listed)
    ]
    if not unrun:
        return
    layout.heading(f"{plural(len(unrun), 'test')} not run", "yellow")
    if len(layout.some(unrun, _UNRUN_SHOWN)) == len(unrun):
        layout.text("\n".join(_name(layout, test) for test in unrun))
    else:
        modules = Counter(test.module or test.id for test in unrun)
        layout.listing([f"{count:,} of {one_line(module)}" for module, count in modules.items()], _UNRUN_SHOWN)


def show_bad_tests(layout: Layout, summary: Summary) -> None:
    """A line for each, to find them again after long reports or many steps."""
    if not (bad := [test for test in summary.tests if test.verdict in BAD]):
        return
    layout.heading(plural(len(bad), "bad test"), "red")
    for test in layout.some(bad, _TESTS_SHOWN):
        message = first_line(deciding_attempt(test).message, 120)
        layout.text(f"{VERDICT_WORDS[test.verdict]:9}  {_name(layout, test)}" + (f": {message}" if message else ""))
    layout.rest(bad, _TESTS_SHOWN)


def show_rechecks(layout: Layout, summary: Summary) -> None:
    if not (rechecked := [(test, test.alone) for test in summary.tests if test.alone]):
        return
    layout.heading("each bad test again, alone")
    rows = [[VERDICT_WORDS[test.verdict], VERDICT_WORDS[alone], _name(layout, test)] for test, alone in rechecked]
    layout.table([["in the run", "alone", "test"], *rows], "<<<")
    if any(alone == "passed" for _, alone in rechecked):
        layout.text("A test that passes alone is hurt by others, or fails at random: `proctor why TEST` tells which.")


def show_remarks(layout: Layout, remarks: Mapping[str, str]) -> None:
    if remarks:
        layout.heading("from earlier runs")
        layout.listing([f"{one_line(name)}: {remark}" for name, remark in remarks.items()], _TESTS_SHOWN)


def _name(layout: Layout, test: TestResult) -> str:
    where = place(test.step if test.step != test.id else None, test.round, layout.repeated)
    return one_line(test.id) + (f" ({where})" if where else "")


def _outcome(attempt: Attempt) -> str:
    word = VERDICT_WORDS[attempt.verdict]
    return f"{word} in {attempt.phase}" if attempt.verdict in BAD and attempt.phase not in ("call", "run") else word


def _show_attempt(layout: Layout, attempt: Attempt, indent: int) -> None:
    layout.text(attempt.detail or attempt.message, indent)
    for name, text in attempt.output.items():
        if text.strip() and text.strip() not in attempt.detail:
            layout.text(f"captured {one_line(name)}:", indent, "dim")
            layout.text(text, indent + 2)
