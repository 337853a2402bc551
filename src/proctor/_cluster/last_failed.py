"""pytest's list of the last failures. Git ignores it, but every share must see the same one for `--lf` and `--ff`."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from proctor._model.summary import BAD, TestResult
from proctor._os.files import remove_tree
from proctor._store.files import write_whole

_CACHE = ".pytest_cache"
_ENTRIES = f"{_CACHE}/v/cache"  # pytest's own; other plugins' stay


def read(root: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        return (root / _ENTRIES / "lastfailed").read_bytes()
    return None


def write(root: Path, content: bytes | None) -> None:
    """In a copy, in place of all that an earlier share has left."""
    remove_tree(str(root / _ENTRIES))
    if content is not None:
        write_whole(root / _ENTRIES / "lastfailed", content)


def update(root: Path, tests: Sequence[TestResult]) -> None:
    """It is only a cache, so the run goes on whatever is wrong with it."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        before = dict(json.loads(read(root) or b"{}"))
        ran = {name for test in tests if test.verdict != "not_run" for name in (test.id, test.module)}
        failed = {name: True for name in before if name not in ran}
        failed |= {test.id: True for test in tests if test.verdict in BAD}
        if failed != before:
            write_whole(root / _ENTRIES / "lastfailed", json.dumps(failed, indent=2).encode())
            write_whole(root / _CACHE / ".gitignore", b"*\n")
