"""The libraries that the last `--fast` run imported. It is only a cache: whatever is wrong with it, a run goes on."""

import contextlib

import msgspec

from proctor._store.files import write_whole
from proctor._store.runs import state_directory

_FILE = "preloadable.json"


class Libraries(msgspec.Struct, frozen=True):
    modules: tuple[str, ...] = ()  # for a template to import, in this order
    prepared: tuple[str, ...] = ()  # that it must not, since the suite first changes a variable or a module


def load() -> Libraries:
    with contextlib.suppress(OSError, ValueError):
        return msgspec.json.decode((state_directory() / _FILE).read_bytes(), type=Libraries)
    return Libraries()


def save(libraries: Libraries) -> None:
    with contextlib.suppress(OSError, ValueError):
        write_whole(state_directory(create=True) / _FILE, msgspec.json.encode(libraries))
