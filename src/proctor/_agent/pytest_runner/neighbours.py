"""What particular plugins need when one run is spread over several sessions."""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
from typing import Any

import pytest

from ..real import Real

# Their pytest_collection_modifyitems gives the same result for a module whether or not it sees the whole suite.
_LOCAL_HOOKS = (
    "_pytest",
    "_hypothesis_pytestplugin",
    "_proctor_agent",
    "anyio",
    "proctor",
    "pytest_asyncio",
    "pytest_benchmark",
    "pytest_django",
    "pytest_randomly",
    "syrupy",
    "xdist",
)
_SELECTING_OPTIONS = {"lf": False, "failedfirst": False, "newfirst": False, "stepwise": False, "stepwise_skip": False}


def selects_over_whole_suite(config: pytest.Config) -> bool:
    """Whether anything may choose or order tests by looking at all of them."""
    if any(getattr(config.option, name, False) for name in _SELECTING_OPTIONS):
        return True
    hooks = config.hook.pytest_collection_modifyitems.get_hookimpls()
    return any(str(getattr(hook.function, "__module__", "")).partition(".")[0] not in _LOCAL_HOOKS for hook in hooks)


def orders_tests(config: pytest.Config) -> bool:
    """Whether the user has asked for an order, which longest-first would spoil."""
    asked = any(getattr(config.option, name, False) for name in _SELECTING_OPTIONS if name != "lf")
    return asked or config.pluginmanager.hasplugin("pytest_order")


def stop_selecting(options: Any) -> None:
    """For a session that sees one module of a selection that was made elsewhere."""
    for name, off in {**_SELECTING_OPTIONS, "stepwise_reset": False, "splits": None, "group": None}.items():
        if hasattr(options, name) and (name != "group" or hasattr(options, "splits")):
            setattr(options, name, off)


def spare_earlier_sessions(options: Any) -> None:
    """A new session must not wipe what the others of this run have written."""
    for name, value in {"cov_append": True, "log_file_mode": "a", "cacheclear": False}.items():
        if hasattr(options, name):
            setattr(options, name, value)


def leave_to_lead(options: Any) -> None:
    if hasattr(options, "store_durations"):  # pytest-split's
        options.store_durations = False


def measures_coverage(config: pytest.Config) -> bool:
    return config.pluginmanager.hasplugin("_cov") and not getattr(config.option, "no_cov", False)


def node_hook(config: pytest.Config, name: str) -> Any:
    """A controller's hook. In a serial session pytest-cov cannot take it, but still combines the workers' files."""
    plugin = config.pluginmanager.getplugin("_cov")
    if plugin is None or hasattr(plugin.cov_controller, "configure_node"):
        return getattr(config.hook, name)
    return config.pluginmanager.subset_hook_caller(name, [plugin])


def complete_workerinput(config: pytest.Config, workerinput: dict[str, Any]) -> None:
    """Add what plugins give a worker only where xdist is installed and in charge."""
    if controller := getattr(config.pluginmanager.getplugin("_cov"), "cov_controller", None):
        workerinput.setdefault("cov_master_host", socket.gethostname())
        workerinput.setdefault("cov_master_topdir", controller.topdir)
        workerinput.setdefault("cov_master_rsync_roots", [])
    if hasattr(config.option, "randomly_seed"):
        workerinput.setdefault("randomly_seed", config.option.randomly_seed)


def keep_unused_snapshots(config: pytest.Config) -> None:
    """Stop syrupy from taking for unused the snapshots of tests that it did not see run."""
    if hasattr(config.option, "update_snapshots"):
        config.option.disable_unused_snapshots = True


def updates_snapshots(config: pytest.Config) -> bool:
    return hasattr(config, "_syrupy") and bool(getattr(config.option, "update_snapshots", False))


def save_snapshots(config: pytest.Config) -> None:
    """syrupy writes at the session's end, which a crash would prevent. Workers take turns, as they share files."""
    turn = Real.open(config.rootpath, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):
            fcntl.flock(turn, fcntl.LOCK_EX)
        config._syrupy.flush_snapshot_write_queue()  # type: ignore[attr-defined]
    finally:
        Real.close(turn)


def join_snapshot_reports(config: pytest.Config) -> None:
    """syrupy believes that its first worker collected all there is. Where each had one module, make that so."""
    reports = getattr(getattr(config, "_syrupy", None), "_worker_reports", None)
    if not reports:
        return
    try:
        from syrupy.utils import decompress_json  # type: ignore[import-not-found,unused-ignore]

        collected = {item["nodeid"]: item for report in reports for item in decompress_json(report["collected"])}
        reports[0]["collected"] = list(collected.values())
    except (ImportError, KeyError, TypeError):
        keep_unused_snapshots(config)
