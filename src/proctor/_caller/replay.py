"""A session without tests, in which the plugin objects given to `pytest.main` hear what happens in the real one."""

import argparse
import contextlib
import io
import json
import sys
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

# pytest's own plugins that read reports and name their outcomes. None of them runs a test or writes a file.
_KEPT_PLUGINS = ("pytestconfig", "reports", "runner", "skipping", "subtests")
# These hooks choose or run tests, which an object can do only in the tests' own process.
_IN_PROCESS_HOOKS = (
    *("collect_file", "ignore_collect", "pycollect_makemodule", "pycollect_makeitem", "generate_tests"),
    *("runtestloop", "runtest_setup", "runtest_call", "runtest_teardown", "pyfunc_call", "fixture_setup"),
)


class Replay:
    def __init__(self, config: pytest.Config, objects: Sequence[object]) -> None:
        for each in objects:
            if needs := _needs_test_process(each):
                raise pytest.UsageError(
                    f"--proctor runs the tests in other processes, where {needs} of {each!r} cannot follow. "
                    "Give that plugin by its module's name, or add --no-proctor."
                )
        self.status: int = pytest.ExitCode.INTERRUPTED
        self._config, self._objects = config, objects
        self._relay = _Relay()
        self._items: dict[str, _Item] = {}
        self._running: set[str] = set()
        self._passed_on: Counter[object] = Counter()  # reports, by what tells them apart
        self._from_this_lead: Counter[object] = Counter()
        self._collected = False
        self._file: io.BufferedReader | None = None
        self._unread = b""

    def without_their_options(self, args: list[str]) -> list[str]:
        """The supervised pytest would not know an option that one of the objects adds."""
        options = _OptionRecorder()
        for hook in self._config.hook.pytest_addoption.get_hookimpls():
            if any(hook.plugin is each for each in self._objects):
                hook.function(*(options if name == "parser" else self._config.pluginmanager for name in hook.argnames))
        end = args.index("--") if "--" in args else len(args)
        return [*options.parser.parse_known_args(args[:end])[1], *args[end:]]

    @contextlib.contextmanager
    def session(self, reports: Path) -> Iterator[None]:
        if not self._objects:
            yield
            return
        config, hook = self._config, self._config.hook
        terminal = config.pluginmanager.get_plugin("terminal")
        for name, plugin in config.pluginmanager.list_name_plugin():
            if plugin and name not in _KEPT_PLUGINS and not any(plugin is each for each in self._objects):
                config.pluginmanager.unregister(plugin)
        config.option.durations = None
        if terminal:
            vars(self._relay).update(pytest_report_teststatus=terminal.pytest_report_teststatus)
            config.pluginmanager.register(terminal.TerminalReporter(config, self._relay.terminal), "terminalreporter")
        config.pluginmanager.register(self._relay)
        self._session = pytest.Session.from_config(config)
        hook.pytest_configure.call_historic(kwargs={"config": config})
        reports.touch()
        try:
            hook.pytest_sessionstart(session=self._session)
            with reports.open("rb") as self._file:
                yield
            self._session.exitstatus = self.status
            hook.pytest_sessionfinish(session=self._session, exitstatus=self.status)
            self.status = self.status or self._session.exitstatus  # an object may fail a run, but not excuse one
        finally:
            hook.pytest_unconfigure(config=config)

    def catch_up(self) -> None:
        """Pass on all that the lead has written since the last time."""
        *lines, self._unread = (self._unread + (self._file.read() if self._file else b"")).split(b"\n")
        for line in lines:
            try:
                kind, data = json.loads(line)
            except ValueError:  # a lead died while it wrote this
                continue
            if kind == "lead":
                self._from_this_lead.clear()
            elif kind == "items":
                self._on_items(data)
            elif not self._is_repeat(data):
                self._on_report(self._report(data))

    def _is_repeat(self, data: dict[str, Any]) -> bool:
        """The lead that follows a crash collects again, and may go through all the earlier reports again."""
        key = data["nodeid"], data.get("when"), data.get("start")
        self._from_this_lead[key] += 1
        if self._from_this_lead[key] <= self._passed_on[key]:
            return True
        self._passed_on[key] += 1
        return False

    def _report(self, data: dict[str, Any]) -> Any:
        for key in ("location", "longrepr"):  # JSON has turned these tuples into lists
            if isinstance(data.get(key), list):
                data[key] = tuple(data[key])
        for key in {"sections", "user_properties"} & data.keys():
            data[key] = list(map(tuple, data[key]))
        if data.get("$report_type") == "CollectReport":
            data["result"] = []
        hook = self._config.hook.pytest_report_from_serializable
        return hook(config=self._config, data=data) or hook(config=self._config, data=data | _PLAIN_REPORT)

    def _item(self, nodeid: str, location: Sequence[Any]) -> "_Item":
        if nodeid not in self._items:
            file, _, name = nodeid.partition("::")
            name, bracket, parameters = name.partition("[")
            name = name.rpartition("::")[2] + bracket + parameters
            item = _Item.from_parent(self._session, name=name, nodeid=nodeid, path=self._config.rootpath / file)
            item.location = tuple(location)
            self._items[nodeid] = item
        return self._items[nodeid]

    def _on_items(self, tests: list[tuple[str, Sequence[Any]]]) -> None:
        if self._collected:
            return
        self._collected, session, hook = True, self._session, self._config.hook
        items: list[pytest.Item] = [self._item(*each) for each in tests]
        for item in items:
            hook.pytest_itemcollected(item=item)
        session.items, session.testscollected = list(items), len(items)
        hook.pytest_collection_modifyitems(session=session, config=self._config, items=session.items)
        if session.items != items:
            print("proctor: a plugin object cannot choose or order the tests under --proctor", file=sys.stderr)
        hook.pytest_collection_finish(session=session)

    def _on_report(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        hook, nodeid = self._config.hook, report.nodeid
        if isinstance(report, pytest.CollectReport):
            hook.pytest_collectreport(report=report)
            return
        if nodeid not in self._running:
            self._running.add(nodeid)
            hook.pytest_runtest_logstart(nodeid=nodeid, location=report.location)

        def call() -> None:
            if report.failed:
                raise AssertionError(report.longreprtext)

        self._relay.report = report
        info = pytest.CallInfo.from_call(call, report.when or "call")
        hook.pytest_runtest_makereport(item=self._item(nodeid, report.location), call=info)
        hook.pytest_runtest_logreport(report=report)
        if report.when == "teardown":
            self._running.discard(nodeid)
            hook.pytest_runtest_logfinish(nodeid=nodeid, location=report.location)


_PLAIN_REPORT = {"$report_type": "TestReport"}  # for a kind of report whose plugin is not loaded here


class _Item(pytest.Item):
    """Stands for a test, of which it knows only the name and the place."""

    def runtest(self) -> None:
        raise NotImplementedError("the test runs in another process")


class _Terminal(io.TextIOBase):
    """The supervised pytest prints the report. Of this session's, only what the objects add is shown."""

    shown = False

    def write(self, text: str) -> int:
        return sys.stdout.write(text) if self.shown else len(text)


class _Relay:
    """Answers the hooks that pytest's own plugins would answer if they were running the tests."""

    def __init__(self) -> None:
        self.report: pytest.TestReport | None = None
        self.terminal: Any = _Terminal()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self) -> pytest.TestReport | None:
        return self.report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_terminal_summary(self) -> Generator[None, object, object]:
        self.terminal.shown = True
        try:
            return (yield)
        finally:
            self.terminal.shown = False


class _OptionRecorder:
    """Takes the place of pytest's parser, and of its groups, to learn which options a plugin adds."""

    def __init__(self) -> None:
        self.parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, conflict_handler="resolve")

    def getgroup(self, *args: object, **keywords: object) -> "_OptionRecorder":
        return self

    def addini(self, *args: object, **keywords: object) -> None:
        pass

    def addoption(self, *names: str, **keywords: Any) -> None:
        self.parser.add_argument(*names, **keywords)

    _addoption = addoption


def _needs_test_process(plugin: object) -> str:
    """The first hook or fixture of the plugin that cannot be served by a replay, if it has one."""
    for name in _IN_PROCESS_HOOKS:
        if hasattr(plugin, f"pytest_{name}"):
            return f"the hook pytest_{name}"
    for name, value in {**vars(type(plugin)), **getattr(plugin, "__dict__", {})}.items():
        if type(value).__name__ == "FixtureFunctionDefinition" or "_pytestfixturefunction" in dir(value):
            return f"the fixture {name}"
    return ""
