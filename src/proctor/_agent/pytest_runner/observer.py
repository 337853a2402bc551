"""Tells the supervisor of each test, phase, fixture and report. This is the per-test path: keep it short."""

from __future__ import annotations

import warnings
from collections.abc import Generator
from typing import Any

import pytest

from ..leaks import Owner
from ..plain import plain, text_of
from ..real import Real
from ..watch import Watch
from . import internals, neighbours, reports
from .collection import Collection


class Observer:
    __name__ = "proctor-observer"

    def __init__(self, watch: Watch, collection: Collection) -> None:
        self.replaying = False
        self._watch = watch
        self._link = watch.link
        self._collection = collection
        self._hopeless: dict[str, str] = watch.orders["hopeless_fixtures"]
        self._item: pytest.Item | None = None  # the one whose protocol is running
        self._index = -1
        self._saves_snapshots = False
        self._forwards_all_warnings = watch.orders["role"] != "lead"

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._config = session.config
        self._saves_snapshots = neighbours.updates_snapshots(session.config)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if self._item is not None:  # a plugin runs one test within another
            return (yield)
        self._item, self._index = item, self._collection.index_of(item)
        self._watch.begin(self._index, item.nodeid)
        pid, whole = Real.getpid(), False
        try:
            result = yield
            if self._saves_snapshots:
                neighbours.save_snapshots(self._config)
            whole = True
            return result
        finally:
            self._watch.leave_if_forked(pid, None)
            self._item = None
            self._watch.finish(self._index, whole)

    def _phase(self, item: pytest.Item, phase: str) -> Generator[None]:
        __tracebackhide__ = True
        index = self._index if item is self._item else self._collection.index_of(item)
        self._link.send("phase", index, phase)
        pid = Real.getpid()
        try:
            yield
        except BaseException as error:
            self._watch.leave_if_forked(pid, error)
            self._watch.note_error(error)
            self._link.send("lull")  # writing a traceback is not the test's time
            raise
        self._watch.leave_if_forked(pid, None)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        return (yield from self._phase(item, "setup"))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        yield from self._phase(item, "call")
        for caught in getattr(item, "_excinfo", None) or ():  # a unittest case keeps its errors to itself
            self._watch.note_error(caught.value)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        return (yield from self._phase(item, "teardown"))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        __tracebackhide__ = True
        if self.replaying or (index := self._subject(report)) is None:
            return (yield)
        outcome = report.outcome
        retried = bool(self._watch.may_retry) and self._hide_if_retried(index, report)
        try:
            return (yield)
        finally:
            self._tell(index, report, outcome if retried else None)
            if retried:
                report.outcome = outcome

    def _subject(self, report: pytest.TestReport) -> int | None:
        """Plugins may report on another test than the running one, or dress up its id."""
        item = self._item
        if item is not None and report.nodeid == item.nodeid:
            return self._index
        index = self._collection.find(report.nodeid)
        return self._index if index is None and item is not None else index

    def _hide_if_retried(self, index: int, report: pytest.TestReport) -> bool:
        """A failure that another attempt will follow must not count for `-x` or the exit status."""
        failed = reports.outcome_of(report) == "failed"
        if not self._watch.will_retry(index, failed) or not (failed or report.when == "call"):
            return False
        report.outcome = "rerun"  # type: ignore[assignment]
        report.proctor_retry = True  # type: ignore[attr-defined]
        return True

    def _tell(self, index: int, report: pytest.TestReport, hidden_outcome: str | None) -> None:
        when = report.when
        if reports.is_bare(report):
            times = (report.duration, report.start, report.stop)
            if when != "setup":
                self._link.queue("passed", index, when, times, None)
            else:
                try:
                    self._link.queue("passed", index, when, times, (report.location, report.keywords))
                except ValueError:
                    self._link.queue("passed", index, when, times, plain((report.location, report.keywords)))
        else:
            facts = reports.describe(report, self._config)
            facts |= {"subtest": reports.is_subtest(report), "retry": hidden_outcome is not None}
            outcome = hidden_outcome or reports.outcome_of(report)
            self._link.send("report", index, text_of(when), outcome, facts, reports.serialise(report, self._config))
        if when == "teardown" and (self._item is None or index != self._index):
            self._link.send("finish", index, Real.monotonic(), True, None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, Any] | None:
        return None if report.outcome == "passed" else reports.status_of(report)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any], request: Any) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if (
            getattr(fixturedef.func, "__name__", "") == "get_direct_param_fixture_func"
        ):  # it only stands for a parameter
            return (yield)
        if fixturedef.scope != "function":
            return (yield from self._set_up_wide(fixturedef, request))
        owner = self._watch.own_fixture(text_of(fixturedef.argname))
        self._watch.leaks.enter(owner)
        try:
            return (yield)
        finally:
            self._watch.leaks.leave(owner)

    def _set_up_wide(self, fixture: pytest.FixtureDef[Any], request: Any) -> Generator[None, object, object]:
        __tracebackhide__ = True
        leaks, name = self._watch.leaks, text_of(fixture.argname)
        owner = Owner(name)
        owner.belongings = lambda: internals.fixture_belongings(fixture)

        def begin_teardown() -> None:
            self._link.send("fixture", name, "teardown")
            leaks.settle_claims()
            leaks.enter(owner)

        def end_teardown() -> None:
            leaks.leave(owner, ended=True)
            self._link.send("fixture", name, None)

        leaks.judge()  # the same fixture may just have ended for another parameter
        self._link.send("fixture", _key(fixture, request), "setup")
        fixture.addfinalizer(end_teardown)  # finalizers run last to first
        leaks.enter(owner)
        try:
            return (yield)
        finally:
            leaks.leave(owner)
            leaks.add_wide(owner)
            fixture.addfinalizer(begin_teardown)
            self._link.send("fixture", name, None)

    @pytest.hookimpl(tryfirst=True, specname="pytest_fixture_setup")
    def pytest_refuse_hopeless_fixture(self, fixturedef: pytest.FixtureDef[Any], request: Any) -> None:
        """Without this, a session fixture that always hangs would cost one timeout for every test."""
        if self._hopeless and (reason := self._hopeless.get(_key(fixturedef, request))):
            internals.fail_fixture(fixturedef, request, reason)

    def pytest_warning_recorded(
        self, warning_message: warnings.WarningMessage, when: str, nodeid: str, location: Any
    ) -> None:
        # A successor meets the warnings of its own start and collection again.
        if not self.replaying and (when == "runtest" or (self._forwards_all_warnings and when == "collect")):
            category = warning_message.category
            kind = (category.__module__, category.__name__) if category else ("builtins", "Warning")
            place = (warning_message.filename, warning_message.lineno)
            self._link.send("warning", plain((text_of(warning_message.message), kind, place, when, nodeid, location)))


def _key(fixture: pytest.FixtureDef[Any], request: Any) -> str:
    where = f" of {request.node.nodeid}" if request.node.nodeid else ""
    return f"{fixture.argname}{f'[{request.param_index}]' if hasattr(request, 'param') else ''}{where}"
