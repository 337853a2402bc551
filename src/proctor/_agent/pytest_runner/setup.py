"""Fits a session for supervision, from the parsing of its options to its end."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from ..plain import plain, text_of
from ..real import Real
from ..watch import Watch
from . import internals, junit, neighbours, timeouts, xdist_roles

_RUN_NO_TEST = (
    "help",
    "version",
    "markers",
    "cacheshow",
    "collectonly",
    "showfixtures",
    "show_fixtures_per_test",
    "setuponly",
    "setupplan",
    "deadfixtures",
)


class Setup:
    __name__ = "proctor-setup"

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._link = watch.link
        self._orders = watch.orders
        self._leads = watch.orders["role"] == "lead"

    def _adjust(self, options: Any) -> None:
        """Options are parsed twice, and plugins read both results."""
        orders = self._orders
        if not self._leads:
            xdist_roles.become_worker(options)
            neighbours.leave_to_lead(options)
        elif orders["workers"] is not None:
            options.numprocesses = orders["workers"]
        if self._leads and orders["dist"]:
            options.dist = orders["dist"] if getattr(options, "numprocesses", None) else "no"
        if not self._leads or orders["successor"]:
            neighbours.spare_earlier_sessions(options)
        if orders["selected_elsewhere"]:
            neighbours.stop_selecting(options)
        if orders["random_seed"] is not None and hasattr(options, "randomly_seed"):
            options.randomly_seed = orders["random_seed"]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> Generator[None]:
        internals.forget_distributions()
        options = early_config.known_args_namespace
        if not xdist_roles.is_installed(early_config):
            xdist_roles.stand_in(early_config, parser, args)
        timeouts.stand_in(early_config, parser)
        self._adjust(options)
        if self._leads:
            if self._orders["isolated"]:
                options.numprocesses = getattr(options, "numprocesses", None) or 1
            if path := getattr(options, "xmlpath", None):
                self._link.send("junit-file", junit.resolve(path))
        else:
            early_config.workerinput = self._orders["workerinput"]  # type: ignore[attr-defined]
            early_config.workeroutput = {}  # type: ignore[attr-defined]
        # A suite that turns pytest's handlers off has a reason: a JVM, for one, needs SIGSEGV for itself.
        self._watch.evidence.catch_fatal_signals(begin=early_config.pluginmanager.hasplugin("faulthandler"))
        return (yield)

    @pytest.hookimpl(tryfirst=True, specname="pytest_load_initial_conftests")
    def pytest_share_capture(self, early_config: pytest.Config) -> None:
        for name, descriptor in internals.capture_files(early_config).items():
            self._link.send_file(name, descriptor)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, int, int]:
        try:
            xdist_roles.refuse_what_is_not_offered(config)
            self._adjust(config.option)
            if self._orders["basetemp"]:
                config.option.basetemp = self._orders["basetemp"]
            elif self._orders["successor"] and getattr(config.option, "basetemp", None):
                os.makedirs(config.option.basetemp, exist_ok=True)
                config.option.basetemp = os.path.join(config.option.basetemp, f"successor-{self._orders['successor']}")
            if any(getattr(config.option, name, None) for name in _RUN_NO_TEST):
                self._link.send("facts", {"gated": False})
            return (yield)
        except pytest.UsageError as error:
            self._link.send("stopping", "usage", "\n".join(map(text_of, error.args)), 4)
            raise

    def pytest_configure(self, config: pytest.Config) -> None:
        if not config.pluginmanager.hasplugin("proctor"):  # it is not installed here, or was turned off
            config.addinivalue_line("markers", "proctor: how `proctor run` treats this test")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        self._watch.evidence.catch_fatal_signals()
        junit.take_over(session.config, self._watch)
        return (yield)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        error = excinfo.value
        if isinstance(error, pytest.exit.Exception):
            self._link.send("stopping", "exit", text_of(error.msg), plain(error.returncode))
        elif not isinstance(error, pytest.Session.Interrupted):
            self._link.send("stopping", "interrupt", "KeyboardInterrupt", 2)

    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excrepr: object, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if not isinstance(excinfo.value, BrokenPipeError) or not _stdout_is_closed():
            self._link.send("stopping", "internal", text_of(excrepr), 3)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None]:
        # Said beforehand, since some suites leave by os._exit in this very hook.
        self._link.send("finishing", int(exitstatus))
        try:
            return (yield)
        finally:
            self._watch.leaks.judge()
            self._link.send("finished", int(session.exitstatus))

    def pytest_enter_pdb(self) -> None:
        self._link.send("debugger", True)

    def pytest_leave_pdb(self) -> None:
        self._link.send("debugger", False)


def _stdout_is_closed() -> bool:
    poller = Real.poll()
    poller.register(1, 0)
    return bool(poller.poll(0))


def facts_about(config: pytest.Config) -> dict[str, Any]:
    """What the supervisor needs to know of a configured session."""
    plugins = (plugin for plugin, _ in config.pluginmanager.list_plugin_distinfo())
    seed = getattr(config.option, "randomly_seed", None)
    return plain(  # type: ignore[no-any-return]
        {
            "root": str(config.rootpath),
            "python": sys.version.split()[0],
            "sys_path": sys.path,
            "plugins": [plugin.__name__ for plugin in plugins if isinstance(plugin, type(sys))],
            "maxfail": config.getoption("maxfail", 0) or 0,
            "captures": config.getoption("capture", "no") != "no",
            "goes_on_after_errors": config.option.continue_on_collection_errors,
            "timeout": timeouts.configured(config),
            "random_seed": seed if isinstance(seed, int) else None,
            "coverage": neighbours.measures_coverage(config),
            "orders_tests": neighbours.orders_tests(config),
            "uid": getattr(config.option, "testrunuid", None),
            "junit": junit.options(config),
        }
    )
