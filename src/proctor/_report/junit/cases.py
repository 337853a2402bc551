"""The `testcase` elements of a JUnit file, named and laid out as pytest does it."""

import os
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from proctor._model.summary import BAD, Attempt, Incident, JUnitOptions, ModuleResult, Step, TestResult
from proctor._report.junit.elements import attribute_name, element, escape
from proctor._report.parts import deciding_attempt
from proctor._report.wording import failure_text

Tag = Literal["failure", "error", "skipped"]

_FILE_FAMILIES = ("xunit1", "legacy")
_LOG, _OUT, _ERR = ("log", " Captured Log "), ("stdout", " Captured Out "), ("stderr", " Captured Err ")
_CAPTURES = {  # by junit_logging: the elements, and the output that each holds
    "log": {"system-out": [_LOG]},
    "system-out": {"system-out": [_OUT]},
    "system-err": {"system-err": [_ERR]},
    "out-err": {"system-out": [_OUT], "system-err": [_ERR]},
    "all": {"system-out": [_LOG, _OUT], "system-err": [_ERR]},
}


class Outcome(NamedTuple):
    tag: Tag
    message: str
    text: str = ""
    type: str = ""

    def xml(self) -> str:
        attributes = {"type": self.type} if self.type else {}
        return element(self.tag, attributes | {"message": self.message}, escape(self.text))


def outcome_of_test(step: Step, test: TestResult) -> Outcome | None:
    if test.flaky and step.settings.fail_flaky and not test.quarantined:
        message = f"{test.verdict} only on attempt {len(test.attempts)}, and --fail-flaky is set"
        return Outcome("failure", message, type="proctor.flaky")
    if test.verdict in ("passed", "xpassed"):
        return None
    attempt = deciding_attempt(test)
    if test.verdict == "not_run":
        return Outcome("skipped", f"not run: {attempt.message or 'the run ended without it'}", type="proctor.not_run")
    if test.verdict == "xfailed":
        return Outcome("skipped", attempt.message, type="pytest.xfail")
    if test.verdict == "skipped":
        where = f"{os.path.join(step.root, attempt.file)}:{attempt.line}: " if attempt.file else ""
        return Outcome("skipped", attempt.message, where + attempt.message, "pytest.skip")
    outcome = _bad_outcome(step, attempt)
    if test.quarantined:
        return Outcome("skipped", f"{test.quarantined}: {outcome.message}", outcome.text, "proctor.quarantined")
    return outcome


def outcome_of_module(step: Step, module: ModuleResult) -> Outcome:
    if module.verdict == "failed":
        return Outcome("error", "collection failure", module.detail or module.message)
    where = (os.path.join(step.root, module.file or module.id), module.line, f"Skipped: {module.message}")
    return Outcome("skipped", "collection skipped", module.detail or str(where))


def case_of_test(step: Step, test: TestResult, outcome: Outcome | None, incidents: Sequence[Incident]) -> str:
    """`incidents` are those of its crashes, timeouts and memory limits."""
    options, attempt = step.junit, deciding_attempt(test)
    attributes = _names(step, test.id, test.module)
    legacy = options.family in _FILE_FAMILIES
    if legacy and test.module:
        attributes["file"] = test.module
        if test.line:
            attributes["line"] = str(test.line - 1)
    for name, value in attempt.xml_attributes.items():
        if legacy or name in attributes:
            attributes[attribute_name(name)] = value
    by_call = options.duration_report == "call" and step.runner == "pytest"
    attributes["time"] = f"{attempt.call_duration if by_call else attempt.duration:.3f}"

    content = properties(attempt.properties)
    if outcome:
        more = (f"{each.kind} in {each.phase}: {each.detail}\n{each.report}" for each in _not_quoted(test, incidents))
        content += outcome._replace(text="\n\n".join(filter(None, [outcome.text, *more]))).xml()
    for other in test.attempts:
        if other is not attempt and other.verdict in BAD:
            content += _other_attempt(step, other, "rerunFailure" if test.verdict in BAD else "flakyFailure")
    # pytest writes the output with the teardown's report, so after a setup error it treats the test as passing.
    setup_error = (test.verdict, attempt.phase) == ("failed", "setup")
    if options.log_passing_tests or (test.verdict in BAD and not setup_error) or test.verdict == "skipped":
        content += _captured(attempt, options)
    return element("testcase", attributes, content)


def case_of_module(step: Step, module: ModuleResult, outcome: Outcome) -> str:
    attributes = _names(step, module.id, module.id)
    if step.junit.family in _FILE_FAMILIES:
        attributes["file"] = module.id.partition("::")[0]
    return element("testcase", attributes | {"time": "0.000"}, outcome.xml())


def case_of_proctor(name: str, outcome: Outcome) -> str:
    return element("testcase", {"classname": "proctor", "name": name, "time": "0.000"}, outcome.xml())


def properties(pairs: Iterable[tuple[str, str]]) -> str:
    content = "".join([element("property", {"name": name, "value": value}) for name, value in pairs])
    return content and element("properties", {}, content)


def _names(step: Step, name: str, module: str) -> dict[str, str]:
    if step.runner == "pytest":
        path, separator, rest = name.partition("::")
        rest, bracket, parameters = rest.partition("[")
        names = [path.replace("/", ".").removesuffix(".py"), *(rest.split("::") if separator else [])]
        names[-1] += bracket + parameters
    elif step.runner == "unittest" and name != module:
        dotted = name.partition("(")[0].partition("[")[0].partition(" ")[0]  # a generated id may go on, with dots
        owner = dotted.rpartition(".")[0]
        names = [owner, name[len(owner) + 1 :]] if owner else [name]
    else:
        names = [name]
    prefix = [step.junit.prefix] if step.junit.prefix else []
    return {"classname": ".".join(prefix + names[:-1]), "name": names[-1]}


def _bad_outcome(step: Step, attempt: Attempt) -> Outcome:
    text = failure_text(step, attempt)
    if attempt.verdict != "failed":
        kind = "crash" if attempt.verdict == "crashed" else "timeout"
        return Outcome("error", attempt.message or f"{kind} in {attempt.phase}", text, f"proctor.{kind}")
    if attempt.phase in ("setup", "teardown"):
        return Outcome("error", f'failed on {attempt.phase} with "{attempt.message}"', text)
    return Outcome("failure", attempt.message, text)


def _not_quoted(test: TestResult, incidents: Sequence[Incident]) -> list[Incident]:
    """The incidents that no attempt's own text holds, such as a stuck teardown after a failed assertion."""
    texts = [text for attempt in test.attempts for text in (attempt.detail, attempt.message)]
    return [each for each in incidents if not any((each.report or each.detail) in text for text in texts)]


def _other_attempt(step: Step, attempt: Attempt, tag: str) -> str:
    """Surefire also has flakyError and rerunError, but Jenkins does not read them. The type tells a crash apart."""
    outcome = _bad_outcome(step, attempt)
    content = element("stackTrace", {}, escape(outcome.text)) + _captured(attempt, step.junit)
    attributes = {"type": outcome.type or "proctor.failure", "message": outcome.message}
    return element(tag, attributes, content)


def _captured(attempt: Attempt, options: JUnitOptions) -> str:
    content = ""
    for tag, streams in _CAPTURES.get(options.logging, {}).items():
        text = "".join(f"{title.center(80, '-')}\n{attempt.output.get(key, '')}\n" for key, title in streams)
        content += element(tag, {}, escape(text))
    return content
