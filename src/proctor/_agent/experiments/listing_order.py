"""`--listing-order`: the order of the names from `os.listdir` and `os.scandir`, and so from glob and pathlib."""

from __future__ import annotations

import functools
import glob
import os
import pathlib
from collections.abc import Iterator
from typing import Any

from .base import Context


def start(order: str, context: Context) -> None:
    backwards = order == "reversed"
    real_listdir, real_scandir = os.listdir, os.scandir

    @functools.wraps(real_listdir)
    def listdir(path: Any = None) -> list[Any]:
        return sorted(real_listdir(path), reverse=backwards)

    @functools.wraps(real_scandir)
    def scandir(path: Any = None) -> _Entries:
        with real_scandir(path) as entries:
            return _Entries(iter(sorted(entries, key=lambda entry: entry.name, reverse=backwards)))

    # Python 3.10's pathlib and 3.13's glob keep their own references, in these classes.
    keepers = [getattr(pathlib, "_NormalAccessor", None), getattr(glob, "_StringGlobber", None)]
    for real, fake in ((real_listdir, listdir), (real_scandir, scandir)):
        setattr(os, real.__name__, fake)
        if real in os.supports_fd:
            os.supports_fd.add(fake)
        for cls in keepers:
            if getattr(cls, real.__name__, None) is real:
                setattr(cls, real.__name__, staticmethod(fake))


class _Entries:
    """What `os.scandir` returns: an iterator that is also a context manager."""

    def __init__(self, entries: Iterator[os.DirEntry[Any]]) -> None:
        self._entries = entries

    def __iter__(self) -> _Entries:
        return self

    def __next__(self) -> os.DirEntry[Any]:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
