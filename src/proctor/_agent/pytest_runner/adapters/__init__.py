"""What particular plugins need when one run is spread over several sessions. Each plugin has a module here."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import pytest

from ...agent import Agent
from . import builtin, timeout, xdist
from .base import Adapter

# The plugin's module, and the module here whose `ADAPTER` serves it.
_OPTIONAL = {
    "allure_pytest.plugin": "allure",
    "pytest_bdd.plugin": "bdd",
    "pytest_benchmark.plugin": "benchmark",
    "pytest_cov.plugin": "cov",
    "pytest_dependency": "dependency",
    "pytest_playwright.pytest_playwright": "playwright",
    "pytest_playwright_asyncio.pytest_playwright": "playwright",
    "pytest_randomly": "randomly",
    "pytest_rerunfailures": "rerunfailures",
    "pytest_split.plugin": "split",
    "syrupy": "syrupy",
}


class Adapters:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._loaded: dict[str, Adapter] = {}

    def load(self, config: pytest.Config) -> None:
        """Add the adapters for the plugins that are active by now."""
        # proctor stands in for xdist and pytest-timeout where they are not installed.
        kinds: dict[str, type[Adapter]] = {"builtin": builtin.Builtin, "xdist": xdist.Xdist, "timeout": timeout.Timeout}
        for plugin, name in _OPTIONAL.items():
            if plugin in sys.modules and config.pluginmanager.is_registered(sys.modules[plugin]):
                kinds[name] = importlib.import_module(f".{name}", __package__).ADAPTER
        for name, kind in kinds.items():
            if name not in self._loaded:
                self._loaded[name] = kind(self._agent)
                config.pluginmanager.register(self._loaded[name], f"proctor-{name}")

    @property
    def need_earlier_reports(self) -> bool:
        return any(adapter.needs_earlier_reports for adapter in self._loaded.values())

    def stand_in(self, config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
        self._added_options = xdist.stand_in(config, parser, args)
        timeout.stand_in(config, parser)

    def options_taken_over(self, config: pytest.Config) -> list[str]:
        """The options that proctor shares with a plugin on purpose."""
        of_xdist = xdist.OPTIONS if xdist.is_installed(config) or self._added_options else ()
        return [*of_xdist, *["--timeout"] * timeout.is_installed(config)]

    def refuse_unsupported(self, config: pytest.Config) -> None:
        xdist.refuse_unsupported(config)

    def adjust_options(self, options: Any) -> None:
        for adapter in self._loaded.values():
            adapter.adjust_options(options)

    def configure_node(self, node: xdist.Node) -> None:
        node.config.hook.pytest_configure_node(node=node)
        for adapter in self._loaded.values():
            adapter.complete_workerinput(node.config, node.workerinput)

    def process_died(self, config: pytest.Config) -> None:
        for adapter in self._loaded.values():
            adapter.process_died(config)

    def leave_to_successor(self, config: pytest.Config) -> None:
        for adapter in self._loaded.values():
            adapter.leave_to_successor(config)
