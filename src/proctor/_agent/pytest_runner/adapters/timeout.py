"""pytest-timeout's mark and settings, which the supervisor's clocks take over, with or without that plugin."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

import pytest

from ...._os.real import Real
from .. import internals
from .base import Adapter

_IN_DEBUGGER = "timeout_disable_debugger_detection"

Limit = tuple[float, bool]  # seconds, and whether they are for the call alone rather than all three phases


def is_installed(config: pytest.Config) -> bool:
    return internals.has_hook(config, "pytest_timeout_set_timer")


class Timeout(Adapter):
    def pytest_configure(self, config: pytest.Config) -> None:
        if not is_installed(config):
            config.addinivalue_line("markers", "timeout(seconds, func_only=False): a limit for the whole test")

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self, item: pytest.Item) -> bool | None:
        return None if is_timed_by_plugin(item) else True

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """The plugin would give each process the whole of `session_timeout` anew."""
        if key := getattr(sys.modules.get("pytest_timeout"), "SESSION_EXPIRE_KEY", None):
            session.config.stash[key] = 0
        if not (self.agent.is_lead and (limit := session_limit(session.config))):
            return  # the supervisor stops workers
        end = Real.monotonic() + limit - (self.start.elapsed if self.start.successor else 0)

        def stop_if_over() -> None:
            if Real.monotonic() > end:
                session.shouldfail = self.agent.explanation = f"session-timeout: {limit} sec exceeded"

        self.agent.tracker.after_each.append(stop_if_over)


def stand_in(config: pytest.Config, parser: pytest.Parser) -> None:
    if not is_installed(config):
        parser.addini("timeout", "seconds that a test may take")
        parser.addini("timeout_func_only", "whether that leaves out fixtures", type="bool", default=False)
        parser.addini("session_timeout", "seconds after which no further test starts")


def keeps_every_timer(config: pytest.Config) -> bool:
    """Whether the timer is to be a conftest's own, or to run on in a debugger, where proctor's clocks pause."""
    if not is_installed(config):
        return False
    hooks = config.hook.pytest_timeout_set_timer.get_hookimpls()
    replacing = (hook for hook in hooks if not (hook.wrapper or hook.hookwrapper))
    in_debugger = _option(config, _IN_DEBUGGER) or _setting(config, _IN_DEBUGGER)
    return bool(in_debugger) or any(hook.function.__module__ not in (__name__, "pytest_timeout") for hook in replacing)


def is_timed_by_plugin(item: pytest.Item) -> bool:
    """An xfail test may count on the plugin's exception, whereas proctor's is never an expected failure."""
    is_xfail = item.get_closest_marker("xfail") is not None
    return (is_xfail and is_installed(item.config)) or keeps_every_timer(item.config)


def _setting(config: pytest.Config, name: str) -> Any:
    try:
        return config.getini(name)
    except (TypeError, ValueError):  # a number in TOML, where a string was declared
        return internals.raw_setting(config, name)


def _first_number(*values: Any) -> float | None:
    for value in values:
        with contextlib.suppress(TypeError, ValueError):
            return float(value)
    return None


def _option(config: pytest.Config, name: str) -> Any:
    return getattr(config.option, name, None) if is_installed(config) else None


def session_limit(config: pytest.Config) -> float:
    return _first_number(_option(config, "session_timeout"), _setting(config, "session_timeout")) or 0.0


def configured(config: pytest.Config) -> Limit | None:
    seconds = _first_number(_option(config, "timeout"), os.environ.get("PYTEST_TIMEOUT"), _setting(config, "timeout"))
    return None if seconds is None else (seconds, bool(_setting(config, "timeout_func_only")))


def marked(item: pytest.Item) -> Limit | None:
    mark = item.get_closest_marker("timeout")
    if mark is None:
        return None
    given = mark.args[0] if mark.args else mark.kwargs.get("timeout")
    seconds = (configured(item.config) or (None,))[0] if given is None else _first_number(given)
    call_only = mark.args[2] if mark.args[2:] else mark.kwargs.get("func_only")
    if call_only is None:
        call_only = _setting(item.config, "timeout_func_only")
    return None if seconds is None else (seconds, bool(call_only))
