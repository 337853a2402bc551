"""pytest's reports as plain data: facts for the run's record, and a copy from which a lead can replay them."""

from __future__ import annotations

import contextlib
import os
from typing import Any, Literal

import pytest

from ..._protocol import messages
from ..plain import plain, shorten, text_of
from ..tracker import LONGEST_DETAIL, LONGEST_MESSAGE
from . import internals

_LONGEST_REPLAYED = 1_000_000  # characters of each section of a failure's output
_SCALARS = frozenset({str, int, float, bool, type(None)})
_USUAL_FIELDS = frozenset(vars(pytest.TestReport("", ("", 0, ""), {}, "passed", None, "call")))
_WORDS = {"crashed": ("C", "CRASHED"), "timeout": ("T", "TIMEOUT")}


def pass_message(test: int, phase: messages.TestPhase, report: pytest.TestReport) -> messages.Passed | None:
    """None unless it is a pass with no more attached than a few numbers and words, such as a count of reruns."""
    if report.outcome != "passed" or report.sections or report.user_properties or report.longrepr:
        return None
    if (
        type(report) is not pytest.TestReport
        or not type(report.duration) is type(report.start) is type(report.stop) is float
    ):
        return None
    fields, extras = report.__dict__, None
    if len(fields) != len(_USUAL_FIELDS):
        extras = {name: fields[name] for name in fields.keys() - _USUAL_FIELDS}
        if "wasxfail" in extras or "proctor_excuse" in extras or not _SCALARS.issuperset(map(type, extras.values())):
            return None
    identity = (report.location, report.keywords) if phase == "setup" else None  # the later phases have the same
    return messages.Passed(test, phase, report.duration, (report.start, report.stop, identity, extras))


def excuse(report: pytest.TestReport, reason: Literal["retry", "quarantine"]) -> None:
    """Give a report an outcome that pytest and its plugins do not count as a failure."""
    vars(report).update(proctor_outcome=outcome_of(report), proctor_excuse=reason)
    vars(report).update(
        {"outcome": "rerun"} if reason == "retry" else {"outcome": "skipped", "wasxfail": "quarantined"}
    )


def outcome_of(report: pytest.TestReport) -> Any:
    """A verdict, or "rerun" for an attempt that a plugin has set aside."""
    if excused := vars(report).get("proctor_outcome"):
        return excused
    if report.outcome not in ("passed", "failed", "skipped"):
        return "rerun"
    if hasattr(report, "wasxfail"):
        return "xpassed" if report.passed else "xfailed"
    return text_of(report.outcome)


def test_message(test: int, phase: messages.TestPhase, report: Any, config: pytest.Config) -> messages.Report:
    facts, properties = _describe(report, config), []
    with contextlib.suppress(Exception):  # a plugin's report may hold anything
        properties = [(text_of(name), text_of(value)) for name, value in report.user_properties]
    if is_subtest := type(report).__name__.lower() == "subtestreport":
        which = text_of(report.head_line).removeprefix(report.location[2]).strip()  # such as "(i=2)"
        facts.update({key: f"{which} {facts[key]}" for key in ("message", "detail") if facts[key]})
    return messages.Report(
        test,
        phase,
        outcome_of(report),
        float(report.duration) if isinstance(report.duration, float) else 0.0,
        _serialise(report, config),
        output=_output(report),
        properties=tuple(properties),
        subtest=is_subtest,
        retry=vars(report).get("proctor_excuse") == "retry",
        **facts,
    )


def module_message(module: str | None, report: pytest.CollectReport, config: pytest.Config) -> messages.ModuleReport:
    data = _serialise(report, config) | {"proctor_children": [text_of(node.nodeid) for node in report.result]}
    outcome = plain(report.outcome)
    return messages.ModuleReport(text_of(report.nodeid), module, outcome, data=data, **_describe(report, config))


def _describe(report: Any, config: pytest.Config) -> dict[str, Any]:
    facts: dict[str, Any] = {"message": "", "detail": "", "file": "", "line": 0}
    with contextlib.suppress(Exception):
        if isinstance(report.longrepr, tuple):
            path, line, reason = report.longrepr
            facts |= {"message": text_of(reason).removeprefix("Skipped: "), "file": path, "line": line}
        elif outcome_of(report) in ("xfailed", "xpassed"):
            facts["message"] = text_of(report.wasxfail).removeprefix("reason: ")
        elif report.longrepr is not None:
            facts["detail"] = facts["message"] = shorten(text_of(report.longrepr), LONGEST_DETAIL)
            if crash := getattr(report.longrepr, "reprcrash", None):
                facts["message"] = text_of(crash.message)
            facts["file"], facts["line"] = _place(report, config)
    facts["message"] = shorten(facts["message"], LONGEST_MESSAGE)
    facts["file"] = text_of(facts["file"] or "").removeprefix(os.path.join(config.rootpath, ""))
    facts["line"] = int(facts["line"]) if isinstance(facts["line"], int) else 0
    return facts


def _place(report: Any, config: pytest.Config) -> tuple[str, int]:
    """The innermost line of a failure that lies within the project."""
    entries = getattr(getattr(report.longrepr, "reprtraceback", None), "reprentries", ())
    places = [*(getattr(entry, "reprfileloc", None) for entry in entries), getattr(report.longrepr, "reprcrash", None)]
    for place in filter(None, places[::-1]):
        path = os.path.normpath(os.path.join(config.invocation_params.dir, place.path))
        if path.startswith(os.path.join(config.rootpath, "")) and "site-packages" not in path.split(os.sep):
            return path, place.lineno
    path, line, _ = report.location
    return path, 0 if line is None else line + 1


def _output(report: Any) -> dict[str, str]:
    output: dict[str, str] = {}
    for title, text in report.sections:
        name = (
            text_of(title)
            .removeprefix("Captured ")
            .removesuffix(" setup")
            .removesuffix(" call")
            .removesuffix(" teardown")
        )
        part = shorten(text if type(text) is str else text_of(text), LONGEST_DETAIL)
        output[name] = shorten(output[name] + "\n" * (name == "log") + part, LONGEST_DETAIL) if name in output else part
    return output


def _serialise(report: Any, config: pytest.Config) -> dict[str, Any]:
    try:
        data = dict(config.hook.pytest_report_to_serializable(config=config, report=report))
    except Exception:
        data = {**vars(report), "nodeid": report.nodeid, "longrepr": report.longrepr and text_of(report.longrepr)}
        data = {key: value for key, value in data.items() if key not in ("_id", "result")} | {"result": None}
        data["$report_type"] = "CollectReport" if report.when == "collect" else "TestReport"
    limit = _LONGEST_REPLAYED if report.failed else LONGEST_DETAIL
    data["sections"] = [
        (title, shorten(text if type(text) is str else text_of(text), limit)) for title, text in report.sections
    ]
    return plain(data)  # type: ignore[no-any-return]


def rebuild(data: dict[str, Any], config: pytest.Config) -> Any:
    longrepr = data.get("longrepr")
    if not isinstance(longrepr, dict):
        data["longrepr"] = None  # pytest would look for a dict's keys in it
    try:
        report = config.hook.pytest_report_from_serializable(config=config, data=data)
    except Exception:
        report = None
    if report is None:  # its kind is known only to a plugin that the lead has not loaded
        report = (pytest.TestReport if "when" in data else pytest.CollectReport)(**data)
    if not isinstance(longrepr, dict):
        report.longrepr = longrepr
    internals.restore_subtest(report, data)
    return report


def lost_module(name: str, text: str) -> pytest.CollectReport:
    return pytest.CollectReport(name, "failed", text, None, proctor_verdict="crashed")


def verdict_of(report: object) -> str | None:
    """Whether proctor has called it "crashed" or "timeout"."""
    return getattr(report, "proctor_verdict", None)


class OwnStatuses:
    """Shows the reports that are proctor's own on the terminal. It joins the session when the first of them does."""

    @classmethod
    def register(cls, config: pytest.Config) -> None:
        if not config.pluginmanager.has_plugin("proctor-statuses"):
            config.pluginmanager.register(cls(), "proctor-statuses")

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, Any] | None:
        match vars(report).get("proctor_excuse"):
            case "retry":
                return "rerun", "R", ("RERUN", {"yellow": True})
            case "quarantine":
                return "quarantined", "Q", ("QUARANTINED", {"yellow": True})
        if words := _WORDS.get(verdict_of(report) or ""):
            return ("failed" if report.when == "call" else "error", *words) if report.failed else None
        return None

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        """pytest shows the tracebacks only of the failures that count."""
        failures = [each for each in terminalreporter.stats.get("quarantined", ()) if each.longrepr]
        if failures and config.getoption("tbstyle", "") != "no":
            terminalreporter.write_sep("=", "QUARANTINED", yellow=True)
            for report in failures:
                terminalreporter.write_sep("_", report.head_line or report.nodeid, yellow=True)
                terminalreporter.write_line(report.longreprtext)
