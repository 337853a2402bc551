"""What a supervised session does for the program that called pytest. It runs in the session's own process."""

import contextlib
import copy
import json
import sys
from typing import Any

import pytest


def serve_caller(config: pytest.Config, reports: str) -> None:
    if "vscode_pytest" in sys.modules:
        config.pluginmanager.register(_VSCodeResults(config, sys.modules["vscode_pytest"]))
    if reports and config.pluginmanager.has_plugin("proctor-lead"):
        config.pluginmanager.register(_ReportWriter(config, reports), "proctor-caller")


class _ReportWriter:
    """Appends a line to a file for each thing that `replay.py` passes on."""

    def __init__(self, config: pytest.Config, path: str) -> None:
        self._config = config
        self._file = open(path, "a", encoding="ascii", buffering=1)  # noqa: SIM115
        self._encode = json.JSONEncoder(default=repr, skipkeys=True).encode  # a test may patch `json`
        self._file.write("\n")  # an earlier lead may have died in the middle of a line
        self._write("lead", None)

    def _write(self, kind: str, data: object) -> None:
        with contextlib.suppress(OSError, ValueError):  # a test has closed the file, or a property is circular
            self._file.write(self._encode([kind, data]) + "\n")

    def _write_report(self, report: pytest.TestReport | pytest.CollectReport) -> None:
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


class _VSCodeResults:
    """VS Code's plugin expects each test to run once, in its own process, and to live through its setup."""

    def __init__(self, config: pytest.Config, plugin: Any) -> None:
        self._config = config
        self._paths = getattr(plugin, "map_id_to_path", {})
        self._sent: set[str] = getattr(plugin, "collected_tests_so_far", set())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        file, separator, name = report.nodeid.partition("::")
        path = self._paths.setdefault(report.nodeid, self._config.rootpath / file)
        died = report.failed and hasattr(report, "proctor_died")
        if died or report.when == "setup":  # this outcome replaces that of an earlier attempt or phase
            self._sent.discard(f"{path}{separator}{name}")
        if died and report.when != "call":  # it sends a failure only as it is asked about a call's status
            as_call = copy.copy(report)
            as_call.when = "call"
            self._config.hook.pytest_report_teststatus(report=as_call, config=self._config)
