"""syrupy: no snapshot is lost in a crash, and none is taken for unused because another process ran its test."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Generator
from typing import Any

import pytest

from ...._os import try_lock
from ...._os.files import open_lock_for
from ...._os.real import Real
from .base import Adapter

_LOCK_PATIENCE = 10.0  # seconds; writing some snapshots takes far less


class Syrupy(Adapter):
    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        if self.start.successor or self.start.narrows:
            _keep_unused(config)
        if hasattr(config, "_syrupy") and config.option.update_snapshots:
            self.agent.tracker.after_each.append(lambda: _write_snapshots(config))

    def process_died(self, config: pytest.Config) -> None:
        _keep_unused(config)

    def leave_to_successor(self, config: pytest.Config) -> None:
        _keep_unused(config)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            if self.start.isolated or self.start.fast:
                _join_collections(session.config)


def _keep_unused(config: pytest.Config) -> None:
    config.option.disable_unused_snapshots = True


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


def _join_collections(config: pytest.Config) -> None:
    """syrupy believes that its first worker collected all there is. Where each had some modules, make that so."""
    reports = getattr(getattr(config, "_syrupy", None), "_worker_reports", None)
    if not reports:
        return
    try:
        decompress = importlib.import_module("syrupy.utils").decompress_json
        collected = {item["nodeid"]: item for report in reports for item in decompress(report["collected"])}
        reports[0]["collected"] = list(collected.values())
    except (AttributeError, ImportError, KeyError, TypeError):
        _keep_unused(config)


ADAPTER = Syrupy
