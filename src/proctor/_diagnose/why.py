"""`proctor why`: from a test's id to an explanation."""

import dataclasses
import os
import re
import time
from collections.abc import Sequence

from proctor._config.options import Layer
from proctor._config.resolve import resolve
from proctor._diagnose import like
from proctor._diagnose.experiments import Stopped
from proctor._diagnose.explain import OnStart, explain
from proctor._diagnose.record import find_record, known_from, widened
from proctor._diagnose.running.session import Session, open_session
from proctor._diagnose.running.suite import find_test
from proctor._diagnose.selection import choose
from proctor._engine.engine import Engine
from proctor._model.diagnosis import Explanation
from proctor._model.spelling import printable
from proctor._model.summary import Runner
from proctor._os import machine, shell


class Question:
    """All that is settled before anything runs. Raises UsageError as it is made."""

    def __init__(self, test: str, given: Layer, args: Sequence[str], budget: float) -> None:
        is_dotted = re.fullmatch(r"\w+(\.\w+)+", test) and not test.endswith(".py") and not os.path.exists(test)
        runner: Runner = "unittest" if is_dotted else "pytest"
        self._test, self._budget, self._like = test, budget, resolve(given).like
        self._record = record = find_record(test, self._like, runner)
        self._imitation = like.imitate_step(record.summary, record.step, runner, args, given) if record else None
        candidates = [list(args)]  # the first that selects the test is taken
        if self._imitation:
            theirs = self._imitation.args
            candidates = [theirs if self._like else list(args) or widened(theirs, runner), theirs]
        if not args and (path := test.partition("::")[0]) and (is_dotted or os.path.isfile(path)):
            # It may lie where the runner does not look by itself.
            candidates.append([test.rsplit(".", 2)[0] if is_dotted else os.path.join(os.curdir, path)])
        self.choices = choose(runner, candidates[0], given, self._imitation)
        self._selections = [
            dataclasses.replace(self.choices.selection, args=each) for each in dict.fromkeys(map(tuple, candidates))
        ]

    def sentences(self) -> list[str]:
        """To print first."""
        if not self._record or not self._imitation:
            return []
        attempt, selection = self._record.attempt, self.choices.selection
        there = attempt.verdict.replace("timeout", "timed out") if attempt else "did not run"
        shown = shell.join([selection.runner, *selection.masker().arguments(selection.args)])
        opening = (
            f"Reading run {self._record.summary.id or 'given'}: the test {there} there. The experiments run {shown}."
        )
        return [printable(opening), *(self._imitation.sentences[1:] if self._like else self._imitation.omissions())]

    def answer(self, engine: Engine, on_start: OnStart) -> Explanation:
        load = machine.load()
        with open_session(engine, self._budget, self.choices.slots) as session:
            try:
                explanation = self._explain(session, on_start)
            except Stopped:
                command = shell.join(["proctor", "run", "--", self._test])
                explanation = Explanation(test=self._test, cause="not-reproduced", runs=0, reproduce=command)
                explanation.finding = "The tests had not even been listed, so nothing was tried."
                explanation.complete = False
        doubts = explanation.not_established
        if not explanation.complete:
            doubts.insert(0, f"{session.why_it_stopped()} before the search was over.")
        if explanation.cause in ("random", "always") and load > (os.cpu_count() or 1):
            doubts.append(f"The machine was busy (its load was {load:.1f}), so no run was free of load.")
        if explanation.cause == "not-reproduced" and self._imitation:
            doubts += self._imitation.sentences[1:]
        doubts += session.files.remarks()
        explanation.runs, explanation.duration = session.runs, round(time.monotonic() - session.started, 3)
        explanation.interrupted = engine.interrupted is not None
        return explanation

    def _explain(self, session: Session, on_start: OnStart) -> Explanation:
        suite, target = find_test(session, self._test, self._selections)
        record = self._record if target == self._test else find_record(target, self._like, suite.runner)
        for test in record.tests if record else ():
            if test.attempts and test.attempts[0].verdict != "timeout":
                suite.durations[test.id] = test.attempts[0].duration
        known = known_from(record, target, suite.tests, suite.step.root)
        known = dataclasses.replace(known, conditions=self.choices.suspects, insisted_on=self._like is not None)
        return explain(suite, target, known, on_start)
