"""allure-pytest: only the run's first session cleans the results, and a test whose process died gets one."""

from __future__ import annotations

import hashlib
import json
import os
import time
import uuid
from collections import Counter
from typing import Any

import pytest

from .base import Adapter


class Allure(Adapter):
    def adjust_options(self, options: Any) -> None:
        if self.follows_another:
            options.clean_alluredir = False

    def pytest_configure(self, config: pytest.Config) -> None:
        folder = config.option.allure_report_dir
        self._folder = folder and os.path.abspath(folder)
        self._deaths: Counter[str] = Counter()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Allure writes a test's result from the test's own process, after the teardown."""
        if not self._folder or not hasattr(report, "proctor_died"):
            return
        self._deaths[report.nodeid] += 1
        # Each later lead replays the same death, and must not add a second result for it.
        key = uuid.uuid5(uuid.NAMESPACE_URL, f"{self.start.run_id} {report.nodeid} {self._deaths[report.nodeid]}")
        path = os.path.join(self._folder, f"{key}-result.json")
        if not os.path.exists(path):
            with open(path, "w", encoding="utf-8") as file:
                json.dump({"uuid": str(key), **_result(report)}, file)


def _result(report: pytest.TestReport) -> dict[str, Any]:
    path, *names = report.nodeid.partition("[")[0].split("::")
    package = path.removesuffix(".py").replace("/", ".")
    full_name = f"{'.'.join([package, *names[:-1]])}#{names[-1] if names else ''}"
    name, stop = report.nodeid[len(report.nodeid.partition("[")[0].rpartition("::")[0]) :].lstrip(":"), time.time()
    history = full_name if "[" not in name else report.nodeid  # Allure shows results with one history as retries
    return {
        "name": name,
        "fullName": full_name,
        "historyId": hashlib.md5(history.encode(errors="replace"), usedforsecurity=False).hexdigest(),
        "status": "broken",
        "statusDetails": {"message": report.longreprtext.partition("\n")[0], "trace": report.longreprtext},
        "start": round((stop - report.duration) * 1000),
        "stop": round(stop * 1000),
        "labels": [{"name": "suite", "value": package.rpartition(".")[2]}, {"name": "package", "value": package}],
    }


ADAPTER = Allure
