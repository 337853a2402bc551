"""How local runs join the history. Every run calls this, so it only queues a link and imports little."""

import contextlib
import os
from pathlib import Path

import msgspec

from proctor._history.checkout import tree_state
from proctor._history.paths import database_file, queue_folder, queued_runs
from proctor._model.summary import BAD, Summary
from proctor._store import runs as store
from proctor._store.files import write_whole

_MOST_QUEUED = 40
_MOST_QUEUED_BYTES = 100 << 20
# Checking a file for edits takes some 5 microseconds. A green run may spend a few milliseconds, and 1% of its time.
_FILES_ANY_RUN_CHECKS, _FILES_A_SECOND, _FILES_NEAR_A_FAILURE = 1_000, 2_000, 100_000


def record_run(summary: Summary) -> None:
    """Queue a finished run for the history. Never raises or prints: the history must not cost a run its verdict."""
    with contextlib.suppress(Exception):
        if any(test.attempts for test in summary.tests) or any(step.modules for step in summary.steps):
            _queue(summary, store.state_directory())


def known_flaky(summary: Summary) -> dict[str, str]:
    """By id: the run's bad tests that are known to be flaky, and quarantined ones that may be let out. Never raises."""
    with contextlib.suppress(Exception):
        bad = {test.id for test in summary.tests if test.verdict in BAD}
        quarantined = {test.id for test in summary.tests if test.quarantined and test.verdict in ("passed", "xpassed")}
        if (bad or quarantined) and (database_file().exists() or _has_earlier_runs(summary)):
            from proctor._history.queue import look_up

            return look_up(bad, quarantined)
    return {}


def latest_failure(test_id: str) -> str:
    """The message of the test's newest bad attempt, or "" if the history has none. Never raises."""
    with contextlib.suppress(Exception):
        if database_file().exists() or queued_runs():
            from proctor._history.queue import latest_message

            return latest_message(test_id)
    return ""


def _has_earlier_runs(summary: Summary) -> bool:
    return any(not entry.name.startswith(f"{summary.id}@") for entry in queued_runs())


def _queue(summary: Summary, state: Path) -> None:
    folder = queue_folder()
    folder.mkdir(exist_ok=True)  # fails where the run itself could not be kept
    entry = folder / f"{summary.id}@{tree_state(summary, state, _files_to_check(summary, state)) or ''}.json"
    try:
        os.link(state / "runs" / summary.id / store.SUMMARY_FILE, entry)
    except OSError:
        write_whole(entry, msgspec.json.encode(summary))
    queued = list(folder.iterdir())
    fullness = max(len(queued) / _MOST_QUEUED, sum(path.stat().st_size for path in queued) / _MOST_QUEUED_BYTES)
    if fullness >= 1:
        from proctor._history.queue import try_to_store_queued

        if not try_to_store_queued() and fullness >= 2:
            min(queued).unlink()


def _files_to_check(summary: Summary, state: Path) -> int:
    """More for a red run and the one after it: whether files were edited between them tells a flake from a fix."""
    last_run_failed = state / "history-red"
    if any(summary.counts.get(verdict) for verdict in BAD):
        last_run_failed.touch()
        return _FILES_NEAR_A_FAILURE
    try:
        last_run_failed.unlink()
    except FileNotFoundError:
        return _FILES_ANY_RUN_CHECKS + int(summary.duration * _FILES_A_SECOND)
    return _FILES_NEAR_A_FAILURE
