"""pytest-timeout's mark and settings, which the supervisor's clocks take over, with or without that plugin."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import pytest

from . import internals

Limit = tuple[float, bool]  # seconds, and whether they are for the call alone rather than all three phases


def _has_plugin(config: pytest.Config) -> bool:
    return internals.has_hook(config, "pytest_timeout_set_timer")


class _Takeover:
    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self, item: pytest.Item) -> bool | None:
        return None if expects_timeout(item) else True


class _StandIn:
    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "timeout(seconds, func_only=False): a limit for the whole test")


def stand_in(config: pytest.Config, parser: pytest.Parser) -> None:
    config.pluginmanager.register(_Takeover(), "proctor-timeouts")
    if not _has_plugin(config):
        config.pluginmanager.register(_StandIn())
        parser.addini("timeout", "seconds that a test may take")
        parser.addini("timeout_func_only", "whether that leaves out fixtures", type="bool", default=False)


def expects_timeout(item: pytest.Item) -> bool:
    """An xfail test may count on the plugin's own exception, which a kill would not give it."""
    return _has_plugin(item.config) and item.get_closest_marker("xfail") is not None


def _setting(config: pytest.Config, name: str) -> Any:
    try:
        return config.getini(name)
    except (TypeError, ValueError):  # a number in TOML, where a string was declared
        return internals.raw_setting(config, name)


def configured(config: pytest.Config) -> Limit | None:
    option = getattr(config.option, "timeout", None) if _has_plugin(config) else None
    for value in (option, os.environ.get("PYTEST_TIMEOUT"), _setting(config, "timeout")):
        with contextlib.suppress(TypeError, ValueError):
            return float(value), bool(_setting(config, "timeout_func_only"))  # type: ignore[arg-type]
    return None


def marked(item: pytest.Item) -> Limit | None:
    mark = item.get_closest_marker("timeout")
    if mark is None:
        return None
    seconds = mark.args[0] if mark.args else mark.kwargs.get("timeout")
    call_only = mark.args[2] if mark.args[2:] else mark.kwargs.get("func_only")
    if call_only is None:
        call_only = _setting(item.config, "timeout_func_only")
    with contextlib.suppress(TypeError, ValueError):
        return float((configured(item.config) or [None])[0] if seconds is None else seconds), bool(call_only)  # type: ignore[arg-type]
    return None
