"""Plays what happened in other processes into a lead's reporting hooks."""

from __future__ import annotations

import sys
import warnings
from typing import Any

import pytest

from .. import relay
from ..plain import plain
from ..watch import Watch
from . import internals, neighbours, reports
from .xdist_roles import Node


class Replay:
    """Each kind of record has a method of its name."""

    def __init__(self, watch: Watch, session: pytest.Session, screen: internals.Screen, workers: int) -> None:
        self._link = watch.link
        self._run = getattr(session.config.option, "testrunuid", None) or watch.orders["run_id"]
        self._session, self._config, self._hook = session, session.config, session.config.hook
        self._screen = screen
        self._workers = workers
        self._nodes: dict[int, Node] = {}
        self._starts: dict[str, int] = {}
        self._stop: BaseException | None = None
        self.errors = 0  # ordinary ones, in collection

    def play(self, live: bool) -> None:
        """Returns at the end of the stream, or raises what a worker stopped with."""
        session = self._session
        view = self._screen.live_view() if live else None
        for batch in relay.batches(self._link, view, lambda: session.shouldfail or session.shouldstop):
            with self._screen.flushing_once():
                for kind, *arguments in batch:
                    getattr(self, f"_{kind}")(*arguments)
        if self._stop:
            raise self._stop
        if session.shouldfail:
            raise session.Failed(session.shouldfail)
        if session.shouldstop:
            raise session.Interrupted(session.shouldstop)

    def _node(self, key: int, worker: str) -> None:
        node = self._nodes[key] = Node(self._config, worker, self._workers or 1, self._run)
        neighbours.node_hook(self._config, "pytest_configure_node")(node=node)
        neighbours.complete_workerinput(self._config, node.workerinput)
        # pytest wipes the directory that it is given, so each process has its own, beside the others.
        starts = self._starts[worker] = self._starts.get(worker, 0) + 1
        base = internals.base_temp(self._config)
        folder = base and f"{base}/popen-{worker}{f'-{starts}' if starts > 1 else ''}"
        self._link.send("node", key, plain(node.workerinput), folder)

    def _ready(self, key: int, ids: list[str]) -> None:
        self._hook.pytest_testnodeready(node=self._nodes[key])
        self._hook.pytest_xdist_node_collection_finished(node=self._nodes[key], ids=ids)

    def _down(self, key: int, output: dict[str, Any] | None, error: str | None, was_up: bool) -> None:
        node = self._nodes.pop(key)
        if not was_up:
            return
        if output is None:
            neighbours.keep_unused_snapshots(self._config)
        else:
            node.workeroutput = output
        neighbours.node_hook(self._config, "pytest_testnodedown")(node=node, error=error)

    def _selected(self, ids: list[str], deselected: list[str], complete: bool) -> None:
        before = self._session.testscollected
        self._session.testscollected += len(ids)
        self._screen.count_deselected(deselected)
        self._screen.show_progress(complete)
        internals.remember_seen(self._config, ids)
        if complete and not before and self._config.getoption("verbose", 0) >= 0:
            workers = f"{self._workers} worker{'s' * (self._workers != 1)}"
            self._screen.line(f"{workers} [{len(ids)} item{'s' * (len(ids) != 1)}]")

    def _module(self, data: dict[str, Any]) -> None:
        children = data.pop("proctor_children")
        report = reports.rebuild(data, self._config)
        report.result = [internals.stand_in_node(name) for name in children]
        self.errors += report.failed
        self._hook.pytest_collectreport(report=report)

    def _lost_module(self, name: str, headline: str) -> None:
        self._hook.pytest_collectreport(report=reports.lost_module(name, headline))

    def _test(self, key: int, index: int, name: str, sent: list[Any], fate: tuple[Any, ...] | None) -> None:
        made: list[pytest.TestReport] = []
        location: Any = (name.partition("::")[0], None, name.partition("::")[2].replace("::", "."))
        keywords: Any = {}
        for each in sent:
            if isinstance(each, dict):
                made.append(reports.rebuild(each, self._config))
                location, keywords = made[-1].location, made[-1].keywords
            else:
                when, times, identity = each
                location, keywords = identity or (location, keywords)
                made.append(pytest.TestReport(name, location, keywords, "passed", None, when, (), *times))
        if fate:
            made += _invent(name, location, keywords, *fate)
        node = self._nodes.get(key) if self._workers else None
        self._hook.pytest_runtest_logstart(nodeid=name, location=location)
        for report in made:
            if node:
                node.sign(report, index)
            self._hook.pytest_runtest_logreport(report=report)
        self._hook.pytest_runtest_logfinish(nodeid=name, location=location)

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

    def _say(self, text: str) -> None:
        self._screen.line(text)

    def _stopped(self, kind: str, reason: str, status: int | None) -> None:
        if kind in ("shouldfail", "shouldstop"):
            setattr(self._session, kind, getattr(self._session, kind) or reason)
        elif kind == "usage":
            self._stop = pytest.UsageError(reason)
        elif kind == "internal":
            self._screen.line("\n".join(f"INTERNALERROR> {line}" for line in reason.splitlines()))
            self._stop = pytest.exit.Exception("a worker met an internal error", status)
        elif kind == "exit":
            self._stop = pytest.exit.Exception(reason, status)
        else:
            self._stop = self._session.Interrupted(reason)


def _invent(
    name: str, location: Any, keywords: Any, phase: Any, verdict: str | None, text: str, retried: bool, seconds: float
) -> list[pytest.TestReport]:
    """The reports that a process could not send. Without a verdict, only the teardown's is missing."""
    made = []
    if verdict:
        extra: dict[str, Any] = {"proctor_verdict": verdict, "proctor_retry": retried}
        outcome: Any = "rerun" if retried else "failed"
        made.append(pytest.TestReport(name, location, keywords, outcome, text, phase, (), seconds, **extra))
    if not verdict or phase != "teardown":
        made.append(pytest.TestReport(name, location, keywords, "passed", None, "teardown"))
    return made
