"""The libraries that the last `--fast` run imported. It is only a cache: whatever is wrong with it, a run goes on."""

import contextlib
from collections.abc import Sequence

import msgspec

from proctor._store.files import write_whole
from proctor._store.runs import state_directory

_FILE = "preloadable.json"


def load() -> tuple[str, ...]:
    with contextlib.suppress(OSError, ValueError):
        return msgspec.json.decode((state_directory() / _FILE).read_bytes(), type=tuple[str, ...])
    return ()


def save(modules: Sequence[str]) -> None:
    with contextlib.suppress(OSError, ValueError):
        write_whole(state_directory(create=True) / _FILE, msgspec.json.encode(modules))
