"""From a target in a suite to its explanation: the search, the state, the command, and the words."""

import dataclasses
import secrets
import time
from collections.abc import Callable

from msgspec.structs import replace

from proctor._diagnose import wording
from proctor._diagnose.causes.base import Known, Puzzle
from proctor._diagnose.experiments import Experiments
from proctor._diagnose.reproduce import Failure, Reproduction, first_test_of
from proctor._diagnose.running.runner import TargetRunner
from proctor._diagnose.running.suite import Suite
from proctor._diagnose.search.search import Finding, Search
from proctor._diagnose.search.state import find_state
from proctor._diagnose.setup import PASSES
from proctor._model.diagnosis import Explanation, Purpose, StateChange
from proctor._model.text import shorten, show_duration

OnStart = Callable[[str, Purpose], None]  # is told each experiment's name

_WITH_STATE = ("order", "needs", "repeat")


def explain(suite: Suite, target: str, known: Known, on_start: OnStart) -> Explanation:
    started, runs_before = time.monotonic(), suite.session.runs
    runner = TargetRunner(suite, target, known_to_hang=bool(known.failure and known.failure.kind == "timeout"))
    experiments = Experiments(runner, on_start)
    puzzle = Puzzle(target, suite.tests, known, reseeded=suite.step.random_seed is not None)
    search = Search(puzzle, experiments, secrets.randbits(32))
    finding = search.run()
    state = find_state(finding, experiments) if finding.cause in _WITH_STATE else []
    if finding.cause == "repeat" and state and all(change.kind == "file" for change in state):
        finding = dataclasses.replace(finding, cause="file")  # so a run in another process would trip on it too

    setup, studied = (
        (finding.control, search.failure) if finding.symptom == PASSES else (finding.setup, finding.symptom)
    )
    outcomes = [entry.outcome for entry in experiments.entries if entry.setup == setup]
    failures = list(filter(studied.shown_by, outcomes))
    failure = Failure(
        setup,
        rate=min(len(failures) / max(1, len(outcomes)), 0.5 if finding.cause == "port" else 1),  # it is freed in time
        hangs=any(each.kind == "timeout" for each in failures),
        any_hash_seed=finding.cause in ("always", "not-reproduced") and not search.stopped,
    )
    is_known = bool(known.failure and any(map(known.failure.shown_by, failures)))
    fails_as_it_is = any(studied.shown_by(each) for each in experiments.outcomes(search.base))
    sentence = wording.finding_sentence(finding, experiments, search, is_known or fails_as_it_is)

    doubts = list(wording.open_questions(finding, experiments, search))
    if known.failure and not is_known:
        doubts.insert(0, f"The recorded failure is not explained: {shorten(known.message, 200)}")
    elif not is_known and not fails_as_it_is and finding.p_value is not None:
        doubts.insert(0, "No failure of this test is on record, so the one that you saw may have another cause.")
    if finding.cause in _WITH_STATE and not state:
        doubts.append("What was changed has not been found; it may be held in native code or by another process.")
    if runner.hang_limit:
        doubts.append(
            f"It was taken for hung after {show_duration(runner.hang_limit)} at most; it may have ended later."
        )
    return Explanation(
        test=target,
        cause=finding.cause,
        culprits=_culprits(finding, runner),
        state=[replace(each, before=suite.masker(each.before), after=suite.masker(each.after)) for each in state],
        reproduce=Reproduction(runner, failure).command(),
        runs=suite.session.runs - runs_before,
        finding=sentence + _about_the_state(state),
        failure=shorten(failures[0].message, 500) if failures else "",
        at_import=finding.cause in ("order", "needs") and not finding.setup.before,
        imports=list(finding.setup.imports or ()) if finding.p_value is not None else [],
        p_value=finding.p_value,
        experiments=experiments.table(studied),
        not_established=doubts,
        complete=not search.stopped,
        duration=round(time.monotonic() - started, 3),
    )


def _culprits(finding: Finding, runner: TargetRunner) -> list[str]:
    """Culprits are tests, so a module that does its harm at import is named by its first."""
    if finding.cause == "parallel":
        return finding.setup.other_workers_tests
    if finding.cause in ("order", "needs"):
        return [*(first_test_of(module, runner) for module in finding.setup.imports or ()), *finding.setup.before]
    return list(finding.left_by)


def _about_the_state(state: list[StateChange]) -> str:
    names = wording.listed([change.name for change in state], "change")
    return f" The effect goes away when {names} {'is' if len(state) == 1 else 'are'} put back." if state else ""
