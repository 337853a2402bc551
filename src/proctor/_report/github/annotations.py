"""Annotations, which GitHub shows on the job's page and at a line of the pull request."""

import os
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from proctor._model.summary import BAD, Incident, Step, Summary, TestResult
from proctor._model.text import shorten
from proctor._model.verdicts import incident_status
from proctor._report.github.commands import command
from proctor._report.parts import last_bad_attempt, split
from proctor._report.text import escape_controls, one_line
from proctor._report.wording import VERDICT_WORDS, failure_text, headline, reason_of, verdict_line, with_asides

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
        return command(self.level, message, file=escape_controls(self.file), line=line, title=self.title)


def annotations(summary: Summary) -> Iterator[str]:
    """The workflow commands. A run that is not green has at least one error."""
    found = list(dict.fromkeys(_all_annotations(summary)))  # the rounds of a repeat fail alike
    if summary.exit_code and not any(each.level == "error" for each in found):
        found.append(_Annotation("error", "proctor", f"{reason_of(summary)}\n{verdict_line(summary)}"))
    for level in ("error", "warning"):
        shown = [each for each in found if each.level == level]
        if len(shown) > _MOST_OF_A_LEVEL:
            more = len(shown) - _MOST_OF_A_LEVEL + 1
            shown[_MOST_OF_A_LEVEL - 1 :] = [_Annotation(level, "proctor", f"and {more:,} more; the log has them")]
        yield from (each.command() for each in shown)


def _all_annotations(summary: Summary) -> Iterator[_Annotation]:
    """What concerns the whole run comes first, so that it is not among those that GitHub drops."""
    parts, loose = split(summary)
    yield from (_of_incident(summary, None, each) for each in summary.incidents if each.kind == "burst")
    yield from (_of_incident(summary, None, each) for each in loose if each.kind != "burst")
    for step, tests, incidents in parts:
        annotated: set[str | None] = {test.id for test in tests if test.verdict in BAD or test.flaky}
        annotated |= {module.id for module in step.modules if module.verdict == "failed"}
        for each in incidents:
            if each.kind in ("leak", "gate", "interrupted") or (each.kind != "burst" and each.subject not in annotated):
                yield _of_incident(summary, step, each)
    for step, tests, _ in parts:
        for module in step.modules:
            if module.verdict == "failed":
                file, line = _locate(summary, step, (module.file, module.line), (_file_of(step, module.id), 0))
                title = f"error in collect: {one_line(module.id, 200)}"
                yield _Annotation("error", title, module.message or module.detail, file, line)
        troubled = (test for test in tests if test.verdict in BAD or test.flaky)
        yield from (_of_test(summary, step, test) for test in troubled if not test.quarantined)


def _of_test(summary: Summary, step: Step, test: TestResult) -> _Annotation:
    attempt = last_bad_attempt(test)
    file, line = _locate(summary, step, (attempt.file, attempt.line), (_file_of(step, test.module), test.line))
    level = "warning" if test.flaky and not step.settings.fail_flaky else "error"
    title = f"{'flaky' if test.flaky else VERDICT_WORDS[test.verdict]}: {one_line(test.id, 200)}"
    message = attempt.message if attempt.message and step.runner != "exec" else failure_text(step, attempt)
    return _Annotation(level, title, message, file, line)


def _of_incident(summary: Summary, step: Step | None, incident: Incident) -> _Annotation:
    explains = incident.kind in ("burst", "error") and summary.exit_code and not incident.quarantined
    level = "error" if incident_status(incident) or explains else "warning"
    file, line = _locate(summary, step, (_file_of(step, incident.module), 0)) if step else ("", 0)
    title = with_asides(headline(incident), f"shard {incident.shard}" if incident.shard else "")
    report = incident.report if incident.kind in ("gate", "burst", "error") else ""  # the others' are long stacks
    return _Annotation(level, title, f"{incident.detail}\n{report}", file, line)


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
            path, root = PurePath(resolve(os.path.join(summary.cwd, step.root, file))), resolve(workspace)
            if path.is_relative_to(root) and {"site-packages", "dist-packages"}.isdisjoint(
                path.relative_to(root).parts
            ):
                return path.relative_to(root).as_posix(), line
    return "", 0
