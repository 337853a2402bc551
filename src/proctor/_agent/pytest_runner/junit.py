"""The supervisor writes the JUnit file, so that a crash cannot lose it. This takes the place of pytest's writer."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import pytest

from ..._protocol import messages
from ..agent import Agent
from ..plain import text_of
from .internals import JUNIT_KEY


def resolve(path: object) -> str:
    return os.path.abspath(os.path.expanduser(os.path.expandvars(str(path))))


def options(config: pytest.Config) -> dict[str, Any] | None:
    if not config.pluginmanager.hasplugin("junitxml"):
        return None
    found = {
        name: config.getini(f"junit_{name}")
        for name in ("suite_name", "family", "logging", "log_passing_tests", "duration_report")
    }
    return {**found, "prefix": config.option.junitprefix or ""}


class _Recorder:
    """Stands where pytest's writer would, for `record_testsuite_property`, `record_xml_attribute` and plugins."""

    def __init__(self, agent: Agent, config: pytest.Config) -> None:
        self._link = agent.link
        self.logfile = config.option.xmlpath
        self.global_properties: list[tuple[str, str]] = []
        vars(self).update(options(config) or {})

    def add_global_property(self, name: str, value: object) -> None:
        __tracebackhide__ = True
        if not isinstance(name, str):
            raise TypeError(f"name parameter needs to be a string, but {type(name).__name__} given")
        self._link.send(messages.JUnitValue("suite", text_of(name), text_of(value)))

    def node_reporter(self, test: object) -> _Recorder:
        return self

    def add_attribute(self, name: object, value: object) -> None:
        self._link.send(messages.JUnitValue("attribute", text_of(name), text_of(value)))

    def add_property(self, name: object, value: object) -> None:
        self._link.send(messages.JUnitValue("property", text_of(name), text_of(value)))


def take_over(config: pytest.Config, agent: Agent) -> None:
    if not config.pluginmanager.hasplugin("junitxml"):
        return
    writer = config.stash.get(JUNIT_KEY, None)
    if writer is not None:
        agent.link.send(messages.JUnitFile(writer.logfile))
        with contextlib.suppress(AssertionError):
            config.pluginmanager.unregister(writer)
    config.option.xmlpath = config.option.xmlpath or agent.start.junitxml
    if config.option.xmlpath:
        recorder = config.stash[JUNIT_KEY] = _Recorder(agent, config)
        config.pluginmanager.register(recorder, "proctor-junit")  # pytest unregisters what it finds there
        for name, value in getattr(writer, "global_properties", ()):
            recorder.add_global_property(name, value)
