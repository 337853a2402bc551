"""The sign and the word for each thing that has a colour, so that no page relies on the colour."""

from typing import NamedTuple


class Mark(NamedTuple):
    sign: str
    word: str


# Verdicts stand worst first. None of the signs has an emoji form, which would bring a colour of its own.
MARKS = {
    "crashed": Mark("◆", "crashed"),
    "timeout": Mark("◔", "timeout"),
    "failed": Mark("✕", "failed"),
    "flaky": Mark("↻", "flaky"),
    "not_run": Mark("○", "not run"),
    "xpassed": Mark("⊕", "xpassed"),
    "xfailed": Mark("⊖", "xfailed"),
    "skipped": Mark("»", "skipped"),
    "passed": Mark("✓", "passed"),
    "crash": Mark("◆", "crash"),
    "leak": Mark("≈", "leak"),
    "gate": Mark("⊘", "gate"),
    "burst": Mark("✱", "burst"),
    "error": Mark("!", "error"),
    "interrupted": Mark("■", "interrupted"),
    "process": Mark("▸", "child process"),
    "service": Mark("●", "service"),
    "span": Mark("⊢", "span"),
}
TEST_MARKS = ("crashed", "timeout", "failed", "flaky", "not_run", "xpassed", "xfailed", "skipped", "passed")
