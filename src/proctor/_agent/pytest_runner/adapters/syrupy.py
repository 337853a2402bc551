"""syrupy: no snapshot is lost in a crash, and none is taken for unused because another process ran its test."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Generator
from typing import Any

import pytest

from ...._os.files import open_lock_for, try_lock
from ...._os.real import Real
from .base import Adapter

_LOCK_PATIENCE = 10.0  # seconds; writing some snapshots takes far less


class Syrupy(Adapter):
    """The snapshots that a test has used travel with its report, and the last lead adds them to those it knows of."""

    _sent = 0  # how many of the session's `snapshot` fixtures have left with a report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config: Any = session.config
        self._used_elsewhere: list[tuple[str, str]] = []  # each snapshot's file and name
        self._skipped: set[str] = set()
        self._fixtures: list[Any] = config._syrupy._assertions if hasattr(config, "_syrupy") else []
        if self.start.narrows or (self.agent.is_lead and self.start.modules is not None):
            _keep_unused(config)
        if self.start.successor:
            self.process_died(config)
        if hasattr(config, "_syrupy") and config.option.update_snapshots:
            self.agent.tracker.after_each.append(lambda: _write_snapshots(config))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "teardown" and (new := self._fixtures[self._sent :]):
            self._sent += len(new)
            results = (result for fixture in new for result in fixture.executions.values())
            vars(report)["proctor_snapshots"] = [(each.snapshot_location, each.snapshot_name) for each in results]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.is_replaying:
            self._used_elsewhere += vars(report).get("proctor_snapshots", ())
            if report.skipped:
                self._skipped.add(report.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        kind = importlib.import_module("syrupy.report").SnapshotReport
        gather = kind.__post_init__

        def gather_from_all_processes(report: Any) -> None:
            gather(report)
            _add_used(report, self._used_elsewhere)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kind, "__post_init__", gather_from_all_processes)
            return (yield)

    def process_died(self, config: pytest.Config) -> None:
        """Nobody knows which snapshots the test in which it died would have used, so none is deleted."""
        if config.option.update_snapshots:
            _keep_unused(config)

    def leave_to_successor(self, config: pytest.Config) -> None:
        _keep_unused(config)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            _complete_worker_reports(session.config, self._skipped)


def _keep_unused(config: pytest.Config) -> None:
    config.option.disable_unused_snapshots = True


def _add_used(report: Any, snapshots: list[tuple[str, str]]) -> None:
    data = importlib.import_module("syrupy.data")
    for location, name in snapshots:
        for collections in (report.discovered, report.used):
            collection = data.SnapshotCollection(location=location)
            collection.add(data.Snapshot(name=name))
            collections.update(collection)


def _write_snapshots(config: Any) -> None:
    """syrupy writes at the session's end, which a crash would prevent. Workers take turns, as they share files."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            folder = open_lock_for(str(config.rootpath))
            stack.callback(Real.close, folder)
            limit = Real.monotonic() + _LOCK_PATIENCE
            while not try_lock(folder, shared=False) and Real.monotonic() < limit:
                Real.sleep(0.005)
        config._syrupy.flush_snapshot_write_queue()


def _complete_worker_reports(config: pytest.Config, skipped: set[str]) -> None:
    """syrupy believes that its first worker collected all there is, and that each lived to say what it skipped."""
    reports = getattr(getattr(config, "_syrupy", None), "_worker_reports", None)
    if not reports:
        return
    try:
        lists = (report["collected"] for report in reports if "collected" in report)
        decompress = getattr(importlib.import_module("syrupy.utils"), "decompress_json", list)  # older ones are lists
        collected = {item["nodeid"]: item for each in lists for item in decompress(each)}
        reports[0]["collected"] = list(collected.values())
        reports[0]["selected"] |= dict.fromkeys(skipped & collected.keys(), "skipped")
    except (AttributeError, ImportError, KeyError, TypeError):
        _keep_unused(config)


ADAPTER = Syrupy
