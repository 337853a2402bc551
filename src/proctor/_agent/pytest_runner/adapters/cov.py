"""pytest-cov: the sessions of a run add up, a crash loses little, and the last lead alone judges the threshold."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Generator
from typing import Any

import pytest

from ... import bridge
from ...agent import preload
from ...coverage_saver import CoverageSaver
from .base import Adapter


def _plugin(config: pytest.Config) -> Any:
    """None unless it is measuring."""
    plugin = config.pluginmanager.getplugin("_cov")
    return plugin if getattr(plugin, "cov_controller", None) else None


class Cov(Adapter):
    _lost_some = False

    def adjust_options(self, options: Any) -> None:
        if self.follows_another:
            options.cov_append = True  # or it would erase the data of the earlier sessions

    def complete_workerinput(self, config: pytest.Config, workerinput: dict[str, Any]) -> None:
        if plugin := _plugin(config):
            workerinput.setdefault("cov_master_host", socket.gethostname())
            workerinput.setdefault("cov_master_topdir", plugin.cov_controller.topdir)
            workerinput.setdefault("cov_master_rsync_roots", [])

    def process_died(self, config: pytest.Config) -> None:
        self._lost_some = True

    def leave_to_successor(self, config: pytest.Config) -> None:
        if plugin := _plugin(config):
            plugin.options.cov_report, plugin.options.cov_fail_under = {}, None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Around pytest-cov's own, which saves, reports and judges when the loop returns."""
        __tracebackhide__ = True
        if not (plugin := _plugin(session.config)):
            return (yield)
        # The workers import these too early to be measured, so their import-time lines are covered here.
        preload(self.start.workers_preload, (), optional=True)
        measuring = plugin.cov_controller.cov
        saver = CoverageSaver(lambda: measuring)
        saver.save_if_due()  # what collection has covered
        self.agent.tracker.after_each.append(saver.save_if_due)
        try:
            result = yield
        except BaseException:
            with contextlib.suppress(Exception):  # pytest-cov leaves no data of a loop that was stopped
                measuring._data.erase()
            raise
        if not plugin.failed and session.testsfailed:  # it counts a missed threshold as one failed test
            self._explain_missed_threshold(session, plugin)
        return result

    def _explain_missed_threshold(self, session: pytest.Session, plugin: Any) -> None:
        missed = f"coverage is {plugin.cov_total:.2f}%, below the required {plugin.options.cov_fail_under}%"
        if self._lost_some:
            session.testsfailed = 0
            bridge.emit("no-evidence", detail=f"{missed}, but a process died before it had saved all of its coverage")
        else:
            self.agent.explanation = missed


ADAPTER = Cov
