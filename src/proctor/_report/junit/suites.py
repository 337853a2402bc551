"""The whole file: a `testsuite` for each step and round. It holds a failure or an error exactly when the run is red."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime

from proctor._model.summary import BAD, Incident, JUnitOptions, Step, Summary
from proctor._model.verdicts import GREEN, NOTHING_COLLECTED, incident_status
from proctor._report.junit import cases
from proctor._report.junit.cases import Outcome
from proctor._report.junit.elements import element, escape, opening
from proctor._report.parts import Part, is_repeated, split
from proctor._report.wording import headline, reason_of, run_word, status_word, step_word, with_asides


def junit_xml(summary: Summary) -> Iterator[bytes]:
    parts, loose = split(summary)
    red = summary.exit_code != GREEN and run_word(summary) != status_word(NOTHING_COLLECTED)
    suites = [_Suite(part, red) for part in parts]
    of_the_run = _Suite(Part(Step(name="proctor", runner="exec", duration=summary.duration), [], loose), red)
    main = suites[0] if len(suites) == 1 else of_the_run
    if red:
        for suite in suites if len(suites) > 1 else []:
            if suite.step.state == "ran" and suite.step.exit_code and not suite.is_red():
                suite.add_status(suite.step.exit_code, step_word(suite.step))
        for shard in summary.shards:  # one that could not start has no test to show it
            if shard.exit_code and not any(shard.counts.values()) and not _has_error(summary, shard.index):
                main.add_status(shard.exit_code, shard.reason, f"shard {shard.index}")
        if not any(suite.is_red() for suite in [*suites, of_the_run]):
            main.add_status(summary.exit_code, reason_of(summary))
    elif summary.exit_code:
        main.system_err = reason_of(summary)
    if of_the_run.own_cases or of_the_run.system_err or not suites:
        suites.append(of_the_run)
    yield b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="pytest tests">\n'
    repeated = is_repeated(summary)
    for suite in suites:
        yield from (f"{line}\n".encode() for line in suite.lines(summary, repeated and suite is not of_the_run))
    yield b"</testsuites>\n"


def _has_error(summary: Summary, shard: int) -> bool:
    return any(each.shard == shard and _is_error(each) for each in summary.incidents)


def _is_error(incident: Incident) -> bool:
    """In a red run. An `error` need not be fatal to be the cause: pytest's own status may have made the run red."""
    return incident_status(incident) != GREEN or (incident.kind == "error" and not incident.quarantined)


class _Suite:
    """Works out each case's outcome before any is written, since the totals come first in the file."""

    def __init__(self, part: Part, run_is_red: bool) -> None:
        self.step, self._tests, incidents = part
        step = self.step
        self.own_cases: list[tuple[str, Outcome]] = []  # of the class "proctor", for what no test's case shows
        self.system_err = ""
        self._outcomes = [cases.outcome_of_test(step, test) for test in self._tests]
        self._modules = [cases.outcome_of_module(step, module) for module in step.modules]
        self._incidents_of: dict[str | None, list[Incident]] = defaultdict(list)
        if step.state != "ran" and not self._tests:
            reason = f"{step.state.replace('_', ' ')}: {step.reason}"
            self.own_cases.append((step.name or "run", Outcome("skipped", reason, type=f"proctor.{step.state}")))
        if run_is_red:
            self._place_incidents(incidents)

    def _place_incidents(self, incidents: list[Incident]) -> None:
        bad_tests = {(test.id, test.shard) for test in self._tests if test.verdict in BAD and not test.quarantined}
        bad_modules = {module.id for module in self.step.modules if module.verdict == "failed"}
        seen: Counter[str] = Counter()
        for each in incidents:
            if each.kind in ("crash", "timeout", "memory") and (each.subject, each.shard) in bad_tests:
                self._incidents_of[each.subject].append(each)
            elif _is_error(each) and not (each.phase == "collect" and each.subject in bad_modules):
                name = with_asides(headline(each), f"shard {each.shard}" if each.shard else "")
                seen[name] += 1  # many readers keep only one case of each name
                outcome = Outcome("error", each.detail, each.report, f"proctor.{each.kind}")
                self.own_cases.append((name if seen[name] == 1 else f"{name} ({seen[name]})", outcome))

    def add_status(self, status: int, reason: str, whose: str = "") -> None:
        outcome = Outcome("error", f"exit status {status}: {reason}", type="proctor.status")
        self.own_cases.append((with_asides("exit status", whose), outcome))

    def is_red(self) -> bool:
        totals = self._totals()
        return bool(totals["failure"] or totals["error"])

    def _totals(self) -> Counter[str]:
        outcomes = [*self._outcomes, *self._modules, *(outcome for _, outcome in self.own_cases)]
        return Counter(outcome.tag if outcome else "passed" for outcome in outcomes)

    def lines(self, summary: Summary, repeated: bool) -> Iterator[str]:
        step, totals = self.step, self._totals()
        renamed = step.junit.suite_name != JUnitOptions().suite_name
        name = step.junit.suite_name if renamed else step.name or step.runner
        attributes = {
            "name": with_asides(name, f"round {step.round}" if repeated else ""),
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
            yield cases.case_of_test(step, test, outcome, self._incidents_of.get(test.id, ()))
        for title, own in self.own_cases:
            yield cases.case_of_proctor(title, own)
        if self.system_err:
            yield element("system-err", {}, escape(self.system_err))
        yield "</testsuite>"
