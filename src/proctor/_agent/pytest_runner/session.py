"""Fits a session for supervision, from the parsing of its options to its end."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from ..._os import inside
from ..._protocol import messages
from .. import garbage
from ..agent import Agent
from ..plain import plain, text_of
from . import internals, junit
from .adapters import Adapters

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


def runs_no_tests(config: pytest.Config) -> bool:
    return any(getattr(config.option, name, None) for name in _RUN_NO_TEST)


class SessionHooks:
    __name__ = "proctor-session"

    def __init__(self, agent: Agent, adapters: Adapters) -> None:
        self._agent, self._link, self._start = agent, agent.link, agent.start
        self._adapters = adapters
        self._usage_error_sent = False
        self.status: int | None = None  # once the session has finished

    # Options and conftests.

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_parse(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except pytest.UsageError as error:
            self._send_usage_error(error)
            raise
        except internals.ConftestImportFailure as error:
            if self._agent.is_lead:  # in a worker it is a failed start, which may not happen again
                reason, report = internals.describe_conftest_failure(error)
                self._link.send(messages.Stopping("usage", reason, 4, report))
            raise

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> Generator[None]:
        internals.forget_distributions()
        if "--proctor" in args and "--proctor" not in internals.option_names(parser):
            args[:] = [word for word in args if word != "--proctor"]  # from addopts, where proctor is not installed
        self._adapters.load(early_config)
        self._adapters.stand_in(early_config, parser, args)
        options = early_config.known_args_namespace
        self._adapters.adjust_options(options)  # they are parsed twice, and plugins read both results
        if self._agent.is_lead:
            if self._start.isolated:  # pytest-cov decides by this whether there will be workers
                options.numprocesses = getattr(options, "numprocesses", None) or 1
            if path := getattr(options, "xmlpath", None):
                self._link.send(messages.JUnitFile(junit.resolve(path)))
        else:
            vars(early_config).update(workerinput=self._start.workerinput, workeroutput={})
        # A suite that turns pytest's handlers off has a reason: a JVM, for one, needs SIGSEGV for itself.
        self._agent.stacks.catch_fatal_signals(begin=early_config.pluginmanager.hasplugin("faulthandler"))
        yield
        self._refuse_ambiguous_options(early_config, parser)

    @pytest.hookimpl(specname="pytest_load_initial_conftests")
    def pytest_before_conftests(self, early_config: pytest.Config) -> None:
        """By now output is captured, and the installed plugins are loaded."""
        for name, descriptor in internals.capture_files(early_config).items():
            self._link.share_file(name, descriptor)
        self._agent.follow_imports()

    def _refuse_ambiguous_options(self, config: pytest.Config, parser: pytest.Parser) -> None:
        typed = {option.partition("=")[0] for option in self._start.short_options}
        if not typed:
            return
        taken_over = {"--junitxml", "--junit-xml", *self._adapters.options_taken_over(config)}
        for option in sorted(typed & internals.option_names(parser) - taken_over):
            raise pytest.UsageError(
                f"{option} is an option of both proctor and this suite (a conftest or a plugin). "
                f"Type --proctor-{option.lstrip('-')} for proctor's, or `-- {option}` for the suite's"
            )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, int, int]:
        start = self._start
        try:
            self._adapters.load(config)  # a conftest may have named further plugins
            self._adapters.adjust_options(config.option)
            self._adapters.refuse_unsupported(config)
            if start.basetemp:
                config.option.basetemp = start.basetemp
            elif start.successor and getattr(config.option, "basetemp", None):  # pytest would empty it
                os.makedirs(config.option.basetemp, exist_ok=True)
                config.option.basetemp = os.path.join(config.option.basetemp, f"successor-{start.successor}")
            if runs_no_tests(config):
                self._link.send(messages.RunsNoTests())
            return (yield)
        except pytest.UsageError as error:
            self._send_usage_error(error)
            raise

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except pytest.UsageError as error:  # such as a wrong path; said now, ahead of the session's end
            self._send_usage_error(error)
            raise

    def _send_usage_error(self, error: pytest.UsageError) -> None:
        if not self._usage_error_sent:
            self._usage_error_sent = True
            self._link.send(messages.Stopping("usage", "\n".join(map(text_of, error.args)), 4))

    # The session.

    def pytest_configure(self, config: pytest.Config) -> None:
        if not config.pluginmanager.hasplugin("proctor"):  # it is not installed here, or was turned off
            config.addinivalue_line("markers", "proctor: how `proctor run` treats this test")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        self._agent.stacks.catch_fatal_signals()
        junit.take_over(session.config, self._agent)
        if not self._agent.is_lead:
            internals.capture_faulthandler_timeouts(session.config)
        return (yield)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        error = excinfo.value
        if isinstance(error, pytest.exit.Exception):
            self._link.send(messages.Stopping("exit", text_of(error.msg), plain(error.returncode)))
        elif not isinstance(error, pytest.Session.Interrupted):
            self._link.send(messages.Stopping("interrupt", "KeyboardInterrupt", 2))

    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excrepr: object, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        error = excinfo.value
        if not isinstance(error, BrokenPipeError) or not inside.stdout_is_closed():
            reason = f"{type(error).__name__}: {text_of(error)}".partition("\n")[0]
            self._link.send(messages.Stopping("internal", reason, 3, text_of(excrepr)))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> Generator[None]:
        agent = self._agent
        if agent.tracker.ends_run and not exitstatus:
            session.exitstatus = exitstatus = pytest.ExitCode.TESTS_FAILED
        agent.send_finishing(int(exitstatus))
        if agent.is_lead and getattr(session.config.option, "xmlpath", None):
            self._link.send_and_wait(messages.WantsJUnit())
        printed = internals.Screen(session.config).record()
        try:
            yield
        finally:
            agent.leaks.report()
            if not agent.saw_failure:
                agent.last_output = "".join(printed)[-4000:]
        self.status = int(session.exitstatus)
        agent.finish(self.status)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_unconfigure(self) -> Generator[None]:
        """pytest collects all garbage here, and once more a moment later."""
        before = garbage.full_collections()
        yield
        if garbage.full_collections() > before:
            garbage.freeze_for_now()

    def pytest_enter_pdb(self) -> None:
        self._link.send(messages.Debugger(True))

    def pytest_leave_pdb(self) -> None:
        self._link.send(messages.Debugger(False))
