"""Plays what happened in other processes into a lead's reporting hooks."""

from __future__ import annotations

import sys
import warnings
from typing import Any

import pytest

from ..._protocol import messages, replay
from .. import replay_stream
from ..agent import Agent
from ..plain import plain
from . import internals, reports
from .adapters import Adapters, xdist
from .collection import Collection


class Replay:
    def __init__(
        self,
        agent: Agent,
        session: pytest.Session,
        screen: internals.Screen,
        controller: xdist.Controller,
        adapters: Adapters,
        collection: Collection,
    ) -> None:
        self._link, self._start = agent.link, agent.start
        self._session, self._config, self._hook = session, session.config, session.config.hook
        self._screen, self._controller, self._adapters, self._collection = screen, controller, adapters, collection
        self._ids: list[str] = []
        self._groups: list[str] = []
        self._stop: BaseException | None = None
        self.errors = 0  # ordinary ones, in collection

    def play(self, live: bool) -> None:
        """Returns at the end of the stream, or raises what a worker stopped with."""
        session = self._session
        view = self._screen.live_view() if live else None
        for batch in replay_stream.batches(self._link, view, lambda: session.shouldfail or session.shouldstop):
            with self._screen.flushing_once():
                for record in batch:
                    self._play_record(record)
            session.shouldstop = session.shouldstop or self._controller.stop_reason
        if self._stop:
            raise self._stop
        if session.shouldfail:
            raise session.Failed(session.shouldfail)
        if session.shouldstop:
            raise session.Interrupted(session.shouldstop)

    def _play_record(self, record: object) -> None:
        match record:
            case replay.Test():
                self._test(record)
            case replay.WorkerStarting(worker, name):
                node = self._controller.add_node(worker, name)
                self._adapters.configure_node(node)
                self._link.send(messages.WorkerConfigured(worker, plain(node.workerinput), node.basetemp))
            case replay.WorkerCollected(worker, ids):
                node = self._controller.nodes[worker]
                self._hook.pytest_testnodeready(node=node)
                self._hook.pytest_xdist_node_collection_finished(node=node, ids=self._ids[:] if ids is None else ids)
            case replay.WorkerDown():
                self._worker_down(record)
            case replay.Selected():
                self._selected(record)
            case replay.Module(data):
                self._module(data)
            case replay.LostModule(name, text) if name not in self._collection.reported:
                reports.OwnStatuses.register(self._config)
                self._hook.pytest_collectreport(report=reports.lost_module(name, text))
            case replay.WarningRecorded(data):
                self._warning(*data)
            case replay.Line(text):
                self._screen.line(text)
            case replay.Stopped():
                self._stopped(record)

    def _worker_down(self, record: replay.WorkerDown) -> None:
        node = self._controller.nodes.pop(record.worker)
        if not record.was_ready:
            return
        if record.output is None:
            self._adapters.process_died(self._config)
        else:
            node.workeroutput = record.output
        self._hook.pytest_testnodedown(node=node, error=record.error)

    def _selected(self, record: replay.Selected) -> None:
        workers, ids = self._controller.workers, record.ids
        if workers or self._start.modules is not None:  # otherwise this session has collected them itself
            self._screen.count_deselected(record.deselected)
            internals.remember_seen(self._config, ids)
        if not workers:
            return
        if record.complete and not self._ids and self._config.getoption("verbose", 0) >= 0:
            self._screen.line(f"{workers} worker{'s' * (workers != 1)} [{len(ids)} item{'s' * (len(ids) != 1)}]")
        self._ids += ids
        self._groups += record.groups
        self._session.testscollected = len(self._ids)
        self._screen.show_progress(record.complete)
        if record.complete and self._controller.scheduler is not None:
            self._link.send(messages.Planned(self._controller.plan(self._ids, self._groups)))

    def _module(self, data: dict[str, Any]) -> None:
        children = data.pop("proctor_children")
        report = reports.rebuild(data, self._config)
        if self._controller.workers or report.nodeid not in self._collection.reported:
            report.result = [internals.stand_in_node(name) for name in children]
            self.errors += report.failed
            self._hook.pytest_collectreport(report=report)

    def _test(self, record: replay.Test) -> None:
        name, node = record.id, self._controller.nodes.get(record.worker)
        made: list[pytest.TestReport] = []
        location: Any = (name.partition("::")[0], None, name.partition("::")[2].replace("::", "."))
        keywords: Any = {}
        for sent in record.reports:
            match sent:
                case messages.Passed(_, phase, duration, (start, stop, identity, extras)):
                    location, keywords = identity or (location, keywords)
                    passed = pytest.TestReport(
                        name, location, keywords, "passed", None, phase, (), duration, start, stop
                    )
                    vars(passed).update(extras or ())
                    made.append(passed)
                case messages.Report():
                    reports.OwnStatuses.register(self._config)
                    made.append(reports.rebuild(sent.data, self._config))
                    location, keywords = made[-1].location, made[-1].keywords
                case replay.MissingReport():
                    made += self._missing(record, sent, location, keywords)
        self._hook.pytest_runtest_logstart(nodeid=name, location=location)
        for report in made:
            if node:
                node.sign(report, record.test)
            self._hook.pytest_runtest_logreport(report=report)
        self._hook.pytest_runtest_logfinish(nodeid=name, location=location)

    def _missing(
        self, test: replay.Test, missing: replay.MissingReport, location: Any, keywords: Any
    ) -> list[pytest.TestReport]:
        """The reports that a process did not live to send."""
        self._adapters.process_died(self._config)
        reports.OwnStatuses.register(self._config)
        teardown = pytest.TestReport(test.id, location, keywords, "passed", None, "teardown")
        if missing.verdict is None:
            return [teardown]
        report = pytest.TestReport(test.id, location, keywords, "failed", missing.text, missing.phase)
        vars(report).update(duration=missing.duration, proctor_verdict=missing.verdict, proctor_died=True)
        if missing.asks:
            self._link.send(messages.CrashHandled(test.test, self._controller.handle_crash(test.worker, report)))
        if report.failed and (missing.retry or missing.quarantined):
            reports.excuse(report, "retry" if missing.retry else "quarantine")
        return [report] if missing.phase == "teardown" else [report, teardown]

    def _warning(self, text: str, kind: tuple[str, str], place: tuple[str, int], when: str, name: str, at: Any) -> None:
        # Importing its class would run the user's code here, so one of the same name stands in.
        category = getattr(sys.modules.get(kind[0]), kind[1], None) if kind[0] in ("builtins", "pytest") else None
        try:
            message = category(text)  # type: ignore[misc]
        except TypeError:
            message = type(kind[1], (Warning,), {"__module__": kind[0]})(text)
        record = warnings.WarningMessage(message, type(message), *place)
        arguments = {"warning_message": record, "when": when, "nodeid": name, "location": at}
        self._hook.pytest_warning_recorded.call_historic(kwargs=arguments)

    def _stopped(self, record: replay.Stopped) -> None:
        session = self._session
        match record.kind:
            case "shouldfail":
                session.shouldfail = session.shouldfail or record.reason
            case "shouldstop":
                session.shouldstop = session.shouldstop or record.reason
            case "usage":
                self._stop = pytest.UsageError(record.reason)
            case "internal":
                lines = (record.report or record.reason).splitlines()
                self._screen.line("\n".join(f"INTERNALERROR> {line}" for line in lines))
                self._stop = pytest.exit.Exception("a worker met an internal error", record.status)
            case "exit":
                self._stop = pytest.exit.Exception(record.reason, record.status)
            case "interrupt":
                self._stop = session.Interrupted(record.reason)
