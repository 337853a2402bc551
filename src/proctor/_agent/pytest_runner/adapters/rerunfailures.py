"""pytest-rerunfailures: its pause is not on the test's clock, and workers outlive its server in the lead."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import pytest

from ...._protocol import messages
from ...agent import Agent
from .base import Adapter

_FLAKY_STATUS = 7  # of --fail-on-flaky


class Rerunfailures(Adapter):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._replayed_rerun = False
        plugin: Any = sys.modules["pytest_rerunfailures"]
        plugin.time = SimpleNamespace(**vars(time) | {"sleep": self._pause})
        if not agent.is_lead and (connect := getattr(plugin, "ClientStatusDB", None)):
            plugin.ClientStatusDB = lambda *address: _Client(lambda: connect(*address), plugin.StatusDB())

    def _pause(self, seconds: float) -> None:
        if seconds and not self.agent.tracker.ends_run:
            self.agent.link.send(messages.Pausing(float(seconds)))
            time.sleep(seconds)

    def adjust_options(self, options: Any) -> None:
        if not self.agent.is_lead:
            options.fail_on_flaky = False  # the lead judges that

    def leave_to_successor(self, config: pytest.Config) -> None:
        config.option.fail_on_flaky = False

    def pytest_configure(self, config: pytest.Config) -> None:
        self._config: Any = config

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.outcome == "rerun" and self.is_replaying and not hasattr(report, "proctor_excuse"):
            self._replayed_rerun = True
            if self.start.successor and getattr(self._config.option, "max_suite_reruns", None) is not None:
                self._config.failures_db.increment_suite_reruns()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """The plugin looks only at the tests that ran in this process."""
        if self._replayed_rerun and not session.exitstatus and getattr(session.config.option, "fail_on_flaky", False):
            session.exitstatus = _FLAKY_STATUS
        if session.exitstatus == _FLAKY_STATUS:
            self.agent.explanation = "a test passed only on a rerun, and --fail-on-flaky is set"


class _Client:
    """The plugin's connection to its server in the lead. If the lead dies, this process counts for itself."""

    def __init__(self, connect: Callable[[], object], local: object) -> None:
        self._local = local
        try:
            self._database = connect()
        except OSError:
            self._database = local

    def __getattr__(self, name: str) -> Any:
        if not callable(found := getattr(self._database, name)):
            return found

        def call(*arguments: object) -> object:
            try:
                return found(*arguments)
            except OSError:
                self._database = self._local
                return getattr(self._local, name)(*arguments)

        return call


ADAPTER = Rerunfailures
