"""A run as JUnit XML: a `testsuite` for each step and round, red exactly when the status is neither 0 nor 5."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime

from proctor._model.summary import BAD, Incident, JUnitOptions, Step, Summary
from proctor._model.verdicts import GREEN, NOTHING_COLLECTED, incident_status
from proctor._report.junit import cases
from proctor._report.junit.cases import Outcome
from proctor._report.junit.elements import opening
from proctor._report.parts import Part, headline, is_repeated, split
from proctor._report.wording import status_word

_NOT_RED = (GREEN, NOTHING_COLLECTED)


def junit_xml(summary: Summary) -> Iterator[bytes]:
    parts, loose = split(summary)
    red, repeated = summary.exit_code not in _NOT_RED, is_repeated(summary)
    suites = [_Suite(part, red) for part in parts]
    of_the_run = _Suite(Part(Step(name="proctor", runner="exec", duration=summary.duration), [], loose), red)
    if red and not any(suite.is_red() for suite in [*suites, of_the_run]):
        (suites[0] if len(suites) == 1 else of_the_run).add_status(summary.exit_code)
    yield b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="pytest tests">\n'
    for suite in suites:
        yield from (f"{line}\n".encode() for line in suite.lines(summary, repeated))
    if of_the_run.own or not suites:
        yield from (f"{line}\n".encode() for line in of_the_run.lines(summary, repeated=False))
    yield b"</testsuites>\n"


class _Suite:
    """Knows each case's outcome before any is written, since the totals come first."""

    def __init__(self, part: Part, may_be_red: bool) -> None:
        self._step, self._tests, incidents = part
        step = self._step
        self._outcomes = [cases.outcome_of_test(step, test) for test in self._tests]
        self._modules = [cases.outcome_of_module(step, module) for module in step.modules]
        self._carried: dict[str | None, list[Incident]] = defaultdict(list)
        self.own: list[tuple[str, Outcome]] = []  # proctor's cases, for what no test carries
        if step.state != "ran" and not self._tests:
            reason = f"{step.state.replace('_', ' ')}: {step.reason}"
            self.own.append((step.name or "run", Outcome("skipped", reason, type=f"proctor.{step.state}")))
        if not may_be_red:
            # A command's own status 5 is passed on, and that status is never red.
            self._outcomes = [each and each._replace(tag="skipped") for each in self._outcomes]
            self._modules = [each._replace(tag="skipped") for each in self._modules]
            return
        self._place(incidents)
        if step.state == "ran" and step.exit_code not in _NOT_RED and not self.is_red():
            self.add_status(step.exit_code)

    def _place(self, incidents: list[Incident]) -> None:
        bad_tests = {test.id for test in self._tests if test.verdict in BAD}
        bad_modules = {module.id for module in self._step.modules if module.verdict == "failed"}
        seen: Counter[str] = Counter()
        for incident in incidents:
            if incident.kind in ("crash", "timeout") and incident.subject in bad_tests:
                self._carried[incident.subject].append(incident)
            elif incident_status(incident) != GREEN and not (
                incident.phase == "collect" and incident.subject in bad_modules
            ):
                name = headline(incident)
                seen[name] += 1  # many readers keep one case of each name
                outcome = Outcome("error", incident.detail, incident.report, f"proctor.{incident.kind}")
                self.own.append((name if seen[name] == 1 else f"{name} ({seen[name]})", outcome))

    def add_status(self, status: int) -> None:
        message = f"exit status {status}: {status_word(status)}"
        self.own.append(("exit status", Outcome("error", message, type="proctor.status")))

    def is_red(self) -> bool:
        totals = self._totals()
        return bool(totals["failure"] or totals["error"])

    def _totals(self) -> Counter[str]:
        outcomes = [*self._outcomes, *self._modules, *(outcome for _, outcome in self.own)]
        return Counter(outcome.tag if outcome else "passed" for outcome in outcomes)

    def lines(self, summary: Summary, repeated: bool) -> Iterator[str]:
        step, totals = self._step, self._totals()
        attributes = {
            "name": self._name() + (f" (round {step.round})" if repeated else ""),
            "errors": str(totals["error"]),
            "failures": str(totals["failure"]),
            "skipped": str(totals["skipped"]),
            "tests": str(totals.total()),
            "time": f"{step.duration:.3f}",
        }
        with contextlib.suppress(OverflowError, OSError, ValueError):
            attributes["timestamp"] = datetime.fromtimestamp(summary.started + step.start).astimezone().isoformat()
        attributes["hostname"] = summary.machine.host
        yield opening("testsuite", attributes) + cases.properties(step.junit.properties)
        for module, of_module in zip(step.modules, self._modules, strict=True):
            yield cases.case_of_module(step, module, of_module)
        for test, outcome in zip(self._tests, self._outcomes, strict=True):
            yield cases.case_of_test(step, test, outcome, self._carried.get(test.id, ()))
        for name, own in self.own:
            yield cases.case_of_proctor(name, own)
        yield "</testsuite>"

    def _name(self) -> str:
        if self._step.junit.suite_name != JUnitOptions().suite_name:
            return self._step.junit.suite_name
        return self._step.name or self._step.runner
