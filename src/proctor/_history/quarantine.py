"""The settings that put a flaky test in quarantine, and the rule for letting it out."""

from proctor._history.counts import TestCounts
from proctor._history.explain import runs_to_be_sure
from proctor._history.results import FAILED, PASSED, RETRIED, SKIPPED, is_flaky

_FEWEST_PASSES, _MOST_PASSES = 20, 300


def override_lines(test_id: str, reason: str) -> list[str]:
    note = "  # `*` matches any text, so check that no other test fits" if "*" in test_id else ""
    return ["[[override]]", f"match = {_toml_string(test_id)}{note}", f"quarantine = {_toml_string(reason)}"]


def _toml_string(text: str) -> str:
    escapes = {'"': '\\"', "\\": "\\\\"}
    return '"' + "".join(escapes.get(c, c) if c.isprintable() else f"\\U{ord(c):08X}" for c in text) + '"'


def passes_that_release(test: TestCounts) -> int:
    """Its passes in a row, if they are too many to be luck at its earlier rate of failure; otherwise 0."""
    outcomes = [flags for _, flags in test.outcomes() if flags != SKIPPED]
    passes = 0
    while outcomes and outcomes[-1] & PASSED and not is_flaky(outcomes[-1]):
        outcomes.pop()
        passes += 1
    bad = sum(bool(flags & (FAILED | RETRIED)) for flags in outcomes)
    needed = min(runs_to_be_sure(bad / len(outcomes)), _MOST_PASSES) if bad else 0
    return passes if passes >= max(needed, _FEWEST_PASSES) else 0
