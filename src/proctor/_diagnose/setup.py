"""How one experiment runs the target, which is the test under study, and how that can end."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from proctor._config.options import Layer
from proctor._model.diagnosis import CauseName
from proctor._model.signatures import first_line, signature
from proctor._model.summary import BAD, Attempt
from proctor._model.text import plural


@dataclass(frozen=True)
class Condition:
    """One thing that is varied, other than which tests run. Two are equal if they have the same words."""

    cause: CauseName
    words: str  # "on 1 CPU"
    options: Layer = field(default_factory=dict, compare=False)  # of `proctor run`: they bring it about
    subject: str = ""  # a setup has at most one condition for each cause and subject
    args: tuple[str, ...] = ()  # for the runner
    experiment: Mapping[str, Any] = field(default_factory=dict, compare=False)  # for `_agent.experiments`
    hidden: tuple[str, ...] = ()  # files that are moved out of the way: relative to the project, or absolute
    control: Condition | None = field(default=None, compare=False)  # to hold it against, instead of its absence


@dataclass(frozen=True)
class Setup:
    """The default is alone, with only the target's own module imported."""

    before: tuple[str, ...] = ()  # in its process, in this order
    beside: tuple[tuple[str, ...], ...] = ()  # each is another worker's order
    imports: tuple[str, ...] | None = ()  # modules besides those of the tests that run; None is all
    imports_in_turn: bool = False  # as `pytest A B` imports them, the target's last; else in the suite's order
    conditions: tuple[Condition, ...] = ()

    @property
    def other_workers_tests(self) -> list[str]:
        return [test for order in self.beside for test in order]

    @property
    def is_alone(self) -> bool:
        return not self.before and not self.beside and self.imports == ()

    def alone(self) -> Setup:
        return Setup(conditions=self.conditions)

    def plus(self, *conditions: Condition) -> Setup:
        by_subject = {(each.cause, each.subject): each for each in (*self.conditions, *conditions)}
        return replace(self, conditions=tuple(by_subject.values()))

    def minus(self, condition: Condition) -> Setup:
        return replace(self, conditions=tuple(each for each in self.conditions if each != condition))

    def describe(self, order: str = "") -> str:
        """`order` has better words for the tests that run."""
        parts = [f"after {plural(len(self.before), 'test')}"] if self.before else []
        if self.beside:
            parts.append(f"beside {plural(len(self.other_workers_tests), 'test')}")
        parts = parts or ["alone"]
        if self.imports != ():
            parts.append(f"{'every module' if self.imports is None else plural(len(self.imports), 'module')} imported")
        return ", ".join([*([order] if order else parts), *(each.words for each in self.conditions)])


@dataclass(frozen=True)
class Outcome:
    """How the target ended in one run. A hang or a crash has failed; a skip has no verdict."""

    verdict: Literal["passed", "failed", "none"]
    kind: str = ""  # equal for failures of one type at one place, whatever values their messages show
    message: str = ""
    duration: float = 0.0  # of the whole run
    earlier: tuple[Outcome, ...] = ()  # where the target also ran before, in the same process
    notes: Mapping[str, Collection[Any]] = field(default_factory=dict)  # from `_agent.experiments`, by topic


def outcome_of(attempt: Attempt) -> Outcome:
    if attempt.verdict in ("skipped", "not_run"):
        return Outcome("none", message=first_line(attempt.message))
    if attempt.verdict not in BAD:
        return Outcome("passed")
    message = first_line(attempt.message) or attempt.verdict
    if attempt.verdict != "failed":
        return Outcome("failed", f"{attempt.verdict} {attempt.signal or ''}".rstrip(), message)
    if not attempt.line:
        return Outcome("failed", signature(message), message)
    # pytest leaves the type out of some assertions' messages, depending on the values in them.
    error = re.match(r"[\w.]*", message.removeprefix("AssertionError").removeprefix("assert"))
    return Outcome("failed", f"{error and error[0]} {os.path.basename(attempt.file)}:{attempt.line}", message)


@dataclass(frozen=True)
class Symptom:
    """What a search is after: any failure, one failure, or a pass of a test that fails alone."""

    verdict: Literal["passed", "failed"]
    kind: str | None = None
    shape: str | None = None  # a message's signature, which also counts: for a failure whose line may have moved

    def shown_by(self, outcome: Outcome) -> bool:
        if outcome.verdict != self.verdict:
            return False
        if self.shape is not None:
            return outcome.kind == self.kind or signature(outcome.message) == self.shape
        return self.kind in (None, outcome.kind)


FAILS, PASSES = Symptom("failed"), Symptom("passed")
