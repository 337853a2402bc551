"""pytest-benchmark: measurements travel with their test's report, and the last lead shows, saves and judges all."""

from __future__ import annotations

import importlib
import json
import os
import sys
from collections.abc import Generator
from types import SimpleNamespace
from typing import Any

import pytest

from ...agent import Agent
from .base import Adapter

_ALONE = "proctor_only_worker"  # in `workerinput`
_WORKER_VARIABLE = "PYTEST_XDIST_WORKER"


class Benchmark(Adapter):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._sent = 0  # how many of the session's measurements have left with a report, or came with one
        plugin: Any = sys.modules["pytest_benchmark.plugin"]
        self._make_session, plugin.BenchmarkSession = plugin.BenchmarkSession, self._start_session

    def _runs_alone(self, config: pytest.Config) -> bool:
        if self.agent.is_lead:
            return self.start.isolated and getattr(config.option, "numprocesses", 0) == 1
        return bool((self.start.workerinput or {}).get(_ALONE))

    def _start_session(self, config: pytest.Config) -> Any:
        """The plugin stops measuring when it sees signs of xdist. `--isolate` has those, but one worker."""
        vars(sys.modules["pytest_benchmark.plugin"])["BenchmarkSession"] = self._make_session  # for nested sessions
        with pytest.MonkeyPatch.context() as patch:
            if self._runs_alone(config):
                patch.setattr(config.option, "dist", "no")
                patch.delitem(os.environ, _WORKER_VARIABLE, raising=False)
            self._session = self._make_session(config)
        if not self.agent.is_lead:
            self._session.compare = None
        return self._session

    def complete_workerinput(self, config: pytest.Config, workerinput: dict[str, Any]) -> None:
        workerinput[_ALONE] = self._runs_alone(config)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "teardown" and (new := self._session.benchmarks[self._sent :]):
            self._sent += len(new)
            vars(report)["proctor_benchmarks"] = [_as_text(each, self._session) for each in new if each]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.is_replaying and (texts := vars(report).get("proctor_benchmarks")):
            self._session.benchmarks += map(_rebuilt, texts)
            self._sent += len(texts)

    def leave_to_successor(self, config: pytest.Config) -> None:
        self._session.benchmarks.clear()
        self._session.save = self._session.autosave = self._session.json = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        if not self.agent.is_lead:
            self.leave_to_successor(session.config)
        return (yield)


def _as_text(measured: Any, session: Any) -> str:
    fields = measured.as_dict(cprofile=(session.cprofile_sort_by, session.cprofile_top))
    dumps = importlib.import_module("pytest_benchmark.utils").safe_dumps
    return str(dumps({**fields, "has_error": measured.has_error}))


def _rebuilt(text: str) -> Any:
    fields = json.loads(text)
    stats, profile = fields.pop("stats"), {"cprofile": fields.pop("cprofile")} if "cprofile" in fields else {}
    kind = importlib.import_module("pytest_benchmark.stats").Metadata
    measured = kind(SimpleNamespace(**fields, cprofile_stats=None), stats["iterations"], fields["options"])
    measured.stats.data = stats["data"]
    measured.as_dict = lambda *arguments, **named: kind.as_dict(measured, *arguments, **named) | profile
    return measured


ADAPTER = Benchmark
