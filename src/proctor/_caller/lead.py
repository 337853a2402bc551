"""What a supervised session does for the program that called pytest. It runs in the session's own process."""

import contextlib
import json
import sys
from typing import Any

import pytest


def serve_caller(config: pytest.Config, agent: Any, reports: str) -> None:
    if "vscode_pytest" in sys.modules:
        config.pluginmanager.register(_VSCodePaths(config, sys.modules["vscode_pytest"]))
    if reports and agent.role == "lead":
        config.pluginmanager.register(_ReportWriter(config, agent, reports))


class _ReportWriter:
    """Appends a line to a file for each thing that `replay.py` passes on."""

    def __init__(self, config: pytest.Config, agent: Any, path: str) -> None:
        self._config, self._agent = config, agent
        self._file = open(path, "a", encoding="ascii", buffering=1)  # noqa: SIM115
        self._encode = json.JSONEncoder(default=repr, skipkeys=True).encode  # a test may patch `json`
        self._file.write("\n")  # an earlier lead may have died in the middle of a line

    def _write(self, kind: str, data: object) -> None:
        with contextlib.suppress(OSError, ValueError):  # a test has closed the file, or a property is circular
            self._file.write(self._encode([kind, data]) + "\n")

    def _write_report(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if not self._agent.replaying:
            data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
            self._write("report", {key: value for key, value in data.items() if key not in ("node", "result")})

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._write_report(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._write_report(report)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._write("items", [(item.nodeid, item.location) for item in session.items])

    def pytest_unconfigure(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()


class _VSCodePaths:
    """VS Code's plugin learns a test's file as the test starts. It must also know those that ran in another process."""

    def __init__(self, config: pytest.Config, plugin: Any) -> None:
        self._root, self._plugin = config.rootpath, plugin

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        path = self._root / report.nodeid.partition("::")[0]
        getattr(self._plugin, "map_id_to_path", {}).setdefault(report.nodeid, path)
