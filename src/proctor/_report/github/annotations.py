"""Annotations for GitHub Actions, and handing it the step summary."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from proctor._model.summary import BAD, Incident, Step, Summary, TestResult
from proctor._model.text import shorten
from proctor._model.verdicts import incident_status
from proctor._report.github import commands
from proctor._report.github.step_summary import append_step_summary
from proctor._report.parts import deciding_attempt, headline, split
from proctor._report.terminal.console import Terminal
from proctor._report.text import escape_controls, one_line
from proctor._report.wording import VERDICT_WORDS, verdict_line

_MOST_OF_A_LEVEL = 10  # GitHub shows no more for one step
_LONGEST_MESSAGE = 3_500  # it cuts them at 4,096 characters


class _Annotation(NamedTuple):
    level: str
    title: str
    message: str
    file: str = ""
    line: int = 0

    def command(self) -> str:
        line = str(self.line) if self.file and self.line else ""
        message = shorten(escape_controls(self.message).strip(), _LONGEST_MESSAGE) or self.title
        return commands.command(self.level, message, file=escape_controls(self.file), line=line, title=self.title)


def publish(summary: Summary, terminal: Terminal) -> None:
    found = list(dict.fromkeys(_annotations(summary)))  # the rounds of a repeat fail alike
    if summary.exit_code and not any(each.level == "error" for each in found):
        found.append(_Annotation("error", "proctor", verdict_line(summary)[1]))
    for level in ("error", "warning"):
        shown = [each for each in found if each.level == level]
        if len(shown) > _MOST_OF_A_LEVEL:
            more = len(shown) - _MOST_OF_A_LEVEL + 1
            shown[_MOST_OF_A_LEVEL - 1 :] = [_Annotation(level, "proctor", f"and {more:,} more; the log has them")]
        terminal.command(*(each.command() for each in shown))
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            append_step_summary(summary, path)
        except OSError as error:
            terminal.print(f"proctor: note: cannot write the step summary {one_line(path)}: {error.strerror}")


def _annotations(summary: Summary) -> Iterator[_Annotation]:
    """What concerns the whole run comes first, lest it be among those that GitHub drops."""
    parts, loose = split(summary)
    yield from (_of_incident(summary, None, each) for each in summary.incidents if each.kind == "burst")
    yield from (_of_incident(summary, None, each) for each in loose if each.kind != "burst")
    for step, tests, incidents in parts:
        carried: set[str | None] = {test.id for test in tests if test.verdict in BAD or test.flaky}
        carried |= {module.id for module in step.modules if module.verdict == "failed"}
        for each in incidents:
            if each.kind in ("leak", "gate", "interrupted") or (each.kind != "burst" and each.subject not in carried):
                yield _of_incident(summary, step, each)
    for step, tests, _ in parts:
        for module in step.modules:
            if module.verdict == "failed":
                file, line = _locate(summary, step, (module.file, module.line), (_file_of(step, module.id), 0))
                title = f"error in collect: {one_line(module.id, 200)}"
                yield _Annotation("error", title, module.message or module.detail, file, line)
        yield from (_of_test(summary, step, test) for test in tests if test.verdict in BAD or test.flaky)


def _of_test(summary: Summary, step: Step, test: TestResult) -> _Annotation:
    attempt = deciding_attempt(test)
    if test.flaky:
        attempt = next((each for each in test.attempts if each.verdict in BAD), attempt)
    file, line = _locate(summary, step, (attempt.file, attempt.line), (_file_of(step, test.module), test.line))
    level = "warning" if test.flaky and not step.settings.fail_flaky else "error"
    title = f"{'flaky' if test.flaky else VERDICT_WORDS[test.verdict]}: {one_line(test.id, 200)}"
    return _Annotation(level, title, attempt.message or attempt.detail, file, line)


def _of_incident(summary: Summary, step: Step | None, incident: Incident) -> _Annotation:
    red = incident_status(incident) or (incident.kind == "burst" and summary.exit_code)
    file, line = _locate(summary, step, (_file_of(step, incident.module), 0)) if step else ("", 0)
    story = incident.report if incident.kind in ("gate", "burst") else ""
    return _Annotation("error" if red else "warning", headline(incident), f"{incident.detail}\n{story}", file, line)


def _file_of(step: Step, module: str) -> str:
    if step.runner == "unittest" and module:
        file = module.replace(".", "/") + ".py"
        return file if os.path.isfile(os.path.join(step.root, file)) else ""
    return module.partition("::")[0] if step.runner == "pytest" else ""


def _locate(summary: Summary, step: Step, *places: tuple[str, int]) -> tuple[str, int]:
    """The first place that lies in the repository, relative to it: GitHub can show no other."""
    workspace = os.environ.get("GITHUB_WORKSPACE") or summary.cwd or "."
    for file, line in places:
        if not file or "\0" in file:
            continue
        for resolve in (os.path.abspath, os.path.realpath):
            parts = os.path.relpath(resolve(os.path.join(summary.cwd, step.root, file)), resolve(workspace)).split("/")
            if not {"..", "site-packages", "dist-packages"} & set(parts):
                return "/".join(parts), line
    return "", 0
