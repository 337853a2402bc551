"""pytest-dependency: a successor knows how the tests ended that earlier processes ran."""

from __future__ import annotations

import sys

import pytest

from .base import Adapter


class Dependency(Adapter):
    needs_earlier_reports = True
    _items: dict[str, pytest.Item] = {}  # noqa: RUF012

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self.start.successor:
            self._items = {item.nodeid: item for item in session.items}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not self.is_replaying or (item := self._items.get(report.nodeid)) is None:
            return
        plugin, mark = sys.modules["pytest_dependency"], item.get_closest_marker("dependency")
        if mark is not None or getattr(plugin, "_automark", False):
            for scope in plugin.DependencyManager.ScopeCls:
                if manager := plugin.DependencyManager.getManager(item, scope=scope):
                    manager.addResult(item, mark.kwargs.get("name") if mark else None, report)


ADAPTER = Dependency
