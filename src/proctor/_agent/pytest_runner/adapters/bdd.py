"""pytest-bdd: a scenario's steps travel with its report, so the Cucumber file has those of every process."""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import Any

import pytest

from .base import Adapter


class Bdd(Adapter):
    def pytest_configure(self, config: pytest.Config) -> None:
        reporting = sys.modules["pytest_bdd.reporting"]
        is_shown = config.option.cucumber_json_path or config.option.gherkin_terminal_reporter
        if is_shown and hasattr(reporting, "test_report_context_registry"):  # before 8.1 they were on the report
            config.pluginmanager.register(_Scenarios(reporting))


class _Scenarios:
    def __init__(self, reporting: Any) -> None:
        self._registry, self._context = reporting.test_report_context_registry, reporting.ReportContext

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_logreport(self, report: Any) -> Generator[None]:
        if report.outcome == "rerun":  # the plugin raises at a failed step in such a report
            self._registry.pop(report, None)
        elif report in self._registry:
            report.proctor_scenario = vars(self._registry[report])
        elif hasattr(report, "proctor_scenario"):
            self._registry[report] = self._context(**report.proctor_scenario)
        return (yield)


ADAPTER = Bdd
