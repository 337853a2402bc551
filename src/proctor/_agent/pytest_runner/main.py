"""Runs one pytest session, as a lead or as a worker."""

from __future__ import annotations

import os
import sys

import pytest

from ..._protocol import messages
from .. import bridge, garbage
from ..agent import Agent, preload
from ..plain import text_of
from . import internals
from .adapters import Adapters, xdist
from .collection import Collection
from .fixtures import Fixtures
from .lead import Lead
from .observer import Observer
from .session import SessionHooks
from .worker import Worker

if int(pytest.__version__.partition(".")[0]) < 8:
    raise ImportError(f"its pytest is {pytest.__version__}, and proctor needs 8 or later")

warm_up = internals.warm_up


def run(agent: Agent, style: str) -> int:
    start = agent.start
    script = os.path.join(os.path.dirname(sys.executable), "pytest")
    sys.argv[:] = [os.path.join(pytest.__path__[0], "__main__.py") if style == "module" else script, *start.args]
    if {"--version", "-V"} & set(start.args):
        agent.link.send(messages.RunsNoTests())  # pytest may answer before it loads any plugin
    xdist.apply_environment(start.workerinput)
    preload(start.preload, start.sys_path)
    if start.preloaded or start.preload:
        internals.excuse_preloaded()
    if start.foreign:
        internals.excuse_missing_metadata()
    adapters, collection = Adapters(agent), Collection(agent)
    observer = Observer(agent, collection)
    role = Lead(agent, collection, observer, adapters) if agent.is_lead else Worker(agent, collection)
    hooks = SessionHooks(agent, adapters)
    plugins = [hooks, collection, observer, Fixtures(agent), role]
    if agent.experiment:
        plugins += agent.experiment.pytest_plugins
    try:
        return internals.main(list(start.args), plugins, style)
    except Exception as error:
        if hooks.status is None or not xdist.would_overlook(error, start):
            raise
        bridge.emit("note", text=f"a worker warned after its session: {text_of(error)}")
        return hooks.status
    finally:
        garbage.thaw()
