"""The closing report's account of single tests: failures, retries, tests not run and rechecks."""

from collections import Counter
from collections.abc import Mapping, Sequence

from proctor._model.summary import BAD, Attempt, Incident, Summary, TestResult
from proctor._model.text import plural, show_duration
from proctor._report.harmless import first_line, one_line
from proctor._report.parts import Part, deciding_attempt, place
from proctor._report.sheet import Sheet
from proctor._report.verdict import VERDICT_WORDS

_TESTS_SHOWN = 30
_UNRUN_SHOWN = 10


def show_failures(sheet: Sheet, parts: Sequence[Part], in_bursts: Sequence[Incident]) -> None:
    """The tracebacks that neither the runner nor an incident has printed."""
    grouped = {(each.step, each.round, each.subject) for each in in_bursts}
    seen = set()
    for step, tests, incidents in parts:
        if step.reported and not sheet.full:
            continue
        explained = {each.subject for each in incidents if each.kind in ("crash", "timeout", "error")}
        for module in step.modules:
            if module.verdict == "failed" and module.id not in explained:
                sheet.heading(f"error in collect: {one_line(module.id)}", "red")
                sheet.text(module.detail or module.message, 2)
        for test in tests:
            if test.verdict not in BAD or (test.verdict != "failed" and test.id in explained):
                continue
            attempt = deciding_attempt(test)
            story = (test.step, test.id, attempt.message, attempt.detail)
            if story in seen or ((test.step, test.round, test.id) in grouped and not sheet.full):
                continue
            seen.add(story)
            if step.runner == "exec" and not sheet.full:
                continue  # its output was passed on, and the list of bad tests has its status
            sheet.heading(f"{_outcome(attempt)}: {_name(sheet, test)}", "red")
            _show_attempt(sheet, attempt, 2)


def show_retries(sheet: Sheet, summary: Summary) -> None:
    if not (retried := [test for test in summary.tests if len(test.attempts) > 1]):
        return
    flaky = sum(test.flaky for test in retried)
    sheet.heading(f"{plural(len(retried), 'test')} retried" + (f", {flaky:,} flaky" if flaky else ""), "yellow")
    for test in retried:
        sheet.text(f"{'flaky' if test.flaky else VERDICT_WORDS[test.verdict]}: {_name(sheet, test)}", style="bold")
        for number, attempt in enumerate(test.attempts, 1):
            where = "" if attempt.worker == "main" else f" on {one_line(attempt.worker)}"
            message = f": {first_line(attempt.message)}" if attempt.message else ""
            sheet.text(
                f"attempt {number}: {_outcome(attempt)}{where} after {show_duration(attempt.duration)}{message}", 2
            )
            if sheet.full and attempt.verdict == "failed" and attempt is not deciding_attempt(test):
                _show_attempt(sheet, attempt, 6)


def show_unrun(sheet: Sheet, parts: Sequence[Part]) -> None:
    unrun = [
        test
        for step, tests, incidents in parts
        if step.gated and step.state == "ran"
        for listed in [{line for each in incidents if each.kind == "gate" for line in each.report.split("\n")}]
        for test in tests
        if test.verdict == "not_run" and (sheet.full or test.id not in listed)
    ]
    if not unrun:
        return
    sheet.heading(f"{plural(len(unrun), 'test')} not run", "yellow")
    if len(sheet.some(unrun, _UNRUN_SHOWN)) == len(unrun):
        sheet.text("\n".join(_name(sheet, test) for test in unrun))
    else:
        modules = Counter(test.module or test.id for test in unrun)
        sheet.listing([f"{count:,} of {one_line(module)}" for module, count in modules.items()], _UNRUN_SHOWN)


def show_bad_tests(sheet: Sheet, summary: Summary) -> None:
    """A line for each, to find them again after long reports or many steps."""
    if not (bad := [test for test in summary.tests if test.verdict in BAD]):
        return
    sheet.heading(plural(len(bad), "bad test"), "red")
    for test in sheet.some(bad, _TESTS_SHOWN):
        message = first_line(deciding_attempt(test).message, 120)
        sheet.text(f"{VERDICT_WORDS[test.verdict]:9}  {_name(sheet, test)}" + (f": {message}" if message else ""))
    sheet.rest(bad, _TESTS_SHOWN)


def show_rechecks(sheet: Sheet, summary: Summary) -> None:
    if not (rechecked := [(test, test.alone) for test in summary.tests if test.alone]):
        return
    sheet.heading("each bad test again, alone")
    rows = [[VERDICT_WORDS[test.verdict], VERDICT_WORDS[alone], _name(sheet, test)] for test, alone in rechecked]
    sheet.table([["in the run", "alone", "test"], *rows], "<<<")
    if any(alone == "passed" for _, alone in rechecked):
        sheet.text("A test that passes alone is hurt by others, or fails at random: `proctor why TEST` tells which.")


def show_remarks(sheet: Sheet, remarks: Mapping[str, str]) -> None:
    if remarks:
        sheet.heading("from earlier runs")
        sheet.listing([f"{one_line(name)}: {remark}" for name, remark in remarks.items()], _TESTS_SHOWN)


def _name(sheet: Sheet, test: TestResult) -> str:
    where = place(test.step if test.step != test.id else None, test.round, sheet.repeated)
    return one_line(test.id) + (f" ({where})" if where else "")


def _outcome(attempt: Attempt) -> str:
    word = VERDICT_WORDS[attempt.verdict]
    return f"{word} in {attempt.phase}" if attempt.verdict in BAD and attempt.phase not in ("call", "run") else word


def _show_attempt(sheet: Sheet, attempt: Attempt, indent: int) -> None:
    sheet.text(attempt.detail or attempt.message, indent)
    for name, text in attempt.output.items():
        if text.strip() and text.strip() not in attempt.detail:
            sheet.text(f"captured {one_line(name)}:", indent, "dim")
            sheet.text(text, indent + 2)
