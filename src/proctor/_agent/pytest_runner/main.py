"""Runs one pytest session, as a lead, a worker or a scout."""

from __future__ import annotations

import os
import sys

import pytest

from ..watch import Watch
from . import internals
from .collection import Collection
from .lead import Lead
from .observer import Observer
from .setup import Setup
from .worker import Worker

if int(pytest.__version__.partition(".")[0]) < 8:
    raise ImportError(f"its pytest is {pytest.__version__}, and proctor needs 8 or later")

warm_up = internals.warm_up


def run(watch: Watch, style: str) -> int:
    args = watch.orders["args"]
    script = os.path.join(os.path.dirname(sys.executable), "pytest")
    sys.argv[:] = [os.path.join(pytest.__path__[0], "__main__.py") if style == "module" else script, *args]
    if {"--version", "-V"} & set(args):
        watch.link.send("facts", {"gated": False})  # pytest may answer before it loads any plugin
    if watch.orders["preloads"]:
        internals.excuse_preloaded()
    if watch.orders["foreign"]:
        internals.excuse_missing_metadata()
    collection = Collection(watch)
    observer = Observer(watch, collection)
    role = (Lead if watch.orders["role"] == "lead" else Worker)(watch, collection, observer)
    return internals.main(list(args), [Setup(watch), collection, observer, role], style)
