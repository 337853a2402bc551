"""How local runs join the history. This is on the path of every run, so it leaves a link and does the rest later."""

import contextlib
import os
from pathlib import Path

import msgspec

from proctor._history.checkout import tree_state
from proctor._model.summary import BAD, Summary
from proctor._store import runs as store
from proctor._store.files import write_whole

PENDING_FOLDER = "history-pending"

_MOST_PENDING = 40
_MOST_PENDING_BYTES = 100 << 20
# Looking at a file takes some 5 microseconds. A green run may spend a few milliseconds, and 1% of its own time.
_FILES_ANY_RUN_CHECKS, _FILES_A_SECOND, _FILES_NEAR_A_FAILURE = 1_000, 2_000, 100_000


def record_run(summary: Summary) -> None:
    """Queue a finished run for the history. Never raises or prints: the history must not cost a run its verdict."""
    with contextlib.suppress(Exception):
        if any(test.attempts for test in summary.tests) or any(step.modules for step in summary.steps):
            _queue(summary, store.state_directory())


def known_flaky(summary: Summary) -> dict[str, str]:
    """A sentence for each of the run's bad tests that the history knows to be flaky. Never raises or prints."""
    with contextlib.suppress(Exception):
        if any(summary.counts.get(verdict) for verdict in BAD) and _has_a_past(summary, store.state_directory()):
            from proctor._history.pending import flaky_sentences

            return flaky_sentences({test.id for test in summary.tests if test.verdict in BAD})
    return {}


def _has_a_past(summary: Summary, state: Path) -> bool:
    return any(state.glob("history.sqlite*")) or any(
        not name.startswith(f"{summary.id}@") for name in os.listdir(state / PENDING_FOLDER)
    )


def _queue(summary: Summary, state: Path) -> None:
    folder = state / PENDING_FOLDER
    folder.mkdir(exist_ok=True)  # fails where the run itself could not be kept
    entry = folder / f"{summary.id}@{tree_state(summary, state, _files_to_check(summary, state)) or ''}.json"
    try:
        os.link(state / "runs" / summary.id / store.SUMMARY_FILE, entry)
    except OSError:
        write_whole(entry, msgspec.json.encode(summary))
    waiting = sorted(folder.iterdir())
    fullness = max(len(waiting) / _MOST_PENDING, sum(path.stat().st_size for path in waiting) / _MOST_PENDING_BYTES)
    if fullness >= 1:
        from proctor._history.pending import fold_if_free

        if not fold_if_free() and fullness >= 2:
            waiting[0].unlink()


def _files_to_check(summary: Summary, state: Path) -> int:
    """A failure and the run after it are what tell a flake from a fix, and so are worth a longer look."""
    mark = state / "history-red"
    if any(summary.counts.get(verdict) for verdict in BAD):
        mark.touch()
        return _FILES_NEAR_A_FAILURE
    try:
        mark.unlink()
    except FileNotFoundError:
        return _FILES_ANY_RUN_CHECKS + int(summary.duration * _FILES_A_SECOND)
    return _FILES_NEAR_A_FAILURE
