"""The sign and the word for each thing that has a colour, so that no page relies on the colour."""

from typing import NamedTuple

from proctor._model.summary import VERDICTS, TestResult


class Mark(NamedTuple):
    sign: str
    word: str


# Verdicts stand worst first. None of the signs has an emoji form, which would bring a colour of its own.
MARKS = {
    "crashed": Mark("◆", "crashed"),
    "timeout": Mark("◔", "timeout"),
    "failed": Mark("✕", "failed"),
    "flaky": Mark("↻", "flaky"),
    "quarantined": Mark("⚑", "quarantined"),
    "not_run": Mark("○", "not run"),
    "xpassed": Mark("⊕", "xpassed"),
    "xfailed": Mark("⊖", "xfailed"),
    "skipped": Mark("»", "skipped"),
    "passed": Mark("✓", "passed"),
    "crash": Mark("◆", "crash"),
    "memory": Mark("▲", "memory"),
    "leak": Mark("≈", "leak"),
    "gate": Mark("⊘", "gate"),
    "burst": Mark("✱", "burst"),
    "error": Mark("!", "error"),
    "interrupted": Mark("■", "interrupted"),
    "process": Mark("▸", "child process"),
    "service": Mark("●", "service"),
    "span": Mark("⊢", "span"),
}
TEST_MARKS = [mark for mark in MARKS if mark in (*VERDICTS, "flaky", "quarantined")]


def category(test: TestResult) -> str:
    """The one mark under which a test is counted, filtered and sorted."""
    return "quarantined" if test.quarantined else "flaky" if test.flaky else test.verdict


def status_mark(exit_code: int) -> str:
    return "failed" if exit_code else "passed"
