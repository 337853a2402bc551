"""`proctor why`: from a test's id to an explanation."""

import os
import secrets
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from proctor._config.options import Layer
from proctor._config.resolve import resolve
from proctor._diagnose import like, recall, selection, wording
from proctor._diagnose.experiments import Notebook, Purpose, Setup, Stopped
from proctor._diagnose.laboratory import Laboratory, Result
from proctor._diagnose.probes import Puzzle
from proctor._diagnose.reproduce import Failure, Reproduction
from proctor._diagnose.search import FAILS, PASSES, Finding, Search
from proctor._engine.engine import Engine
from proctor._model.cpus import choose_cpus
from proctor._model.diagnosis import Explanation
from proctor._model.settings import Settings
from proctor._model.spelling import printable
from proctor._model.text import shorten, show_duration
from proctor._os.machine import allowed_cpus, usable_cpus
from proctor._plan.preflight import check_python
from proctor._plan.wipe import check_wipe


@dataclass(frozen=True)
class Question:
    """All that is settled before anything runs."""

    test: str
    settings: Settings
    args: list[str]
    other_args: list[list[str]]  # to try if `args` do not select the test
    hash_seed: str
    budget: float
    record: recall.Record | None
    sentences: list[str]


def prepare(test: str, given: Layer, args: Sequence[str], budget: float) -> Question:
    """Raises UsageError."""
    settings = resolve(given)
    record = recall.find_record(test, settings.like)
    chosen, other_args, sentences, seed = list(args), [], [], None
    if record:
        imitation = like.imitate_step(record.summary, record.step, "pytest", args, given)
        asked = settings.like is not None
        settings, seed = resolve(imitation.layer, given), imitation.hash_seed
        chosen = imitation.args if asked else list(args) or recall.widened(imitation.args)
        other_args.append(imitation.args)
        sentences = _about_the_record(record, imitation.sentences[1:], chosen, asked)
    path = test.partition("::")[0]
    if not args and os.path.isfile(path):  # it may lie outside testpaths
        other_args.append([os.path.join(os.curdir, path)])
    choose_cpus(settings.cpus, allowed_cpus())
    check_wipe(settings.wipe)
    check_python(settings)
    seed = settings.env.get("PYTHONHASHSEED") or seed or os.environ.get("PYTHONHASHSEED", "")
    seed = seed if seed.isdecimal() else str(secrets.randbelow(2**32 - 1) + 1)
    others = [selection.usable_arguments(each) for each in other_args]
    return Question(test, settings, selection.usable_arguments(chosen), others, seed, budget, record, sentences)


def _about_the_record(record: recall.Record, caveats: list[str], args: list[str], asked: bool) -> list[str]:
    verdict = recall.telling_attempt(record.test).verdict.replace("timeout", "timed out") if record.test else ""
    there = f"the test {verdict} there" if verdict else "the test did not run there"
    shown = shlex.join(["pytest", *args])
    caveats = [each for each in caveats if asked or each.startswith("Left out")]
    return [printable(f"Reading run {record.summary.id or 'given'}: {there}. The experiments run {shown}."), *caveats]


def explain(engine: Engine, question: Question, on_start: Callable[[str, Purpose], None]) -> Explanation:
    started, crowd = time.monotonic(), os.getloadavg()[0]
    lab = Laboratory(engine, question.settings, question.args, question.hash_seed, question.budget)
    try:
        target, listing = selection.select(lab, question.test, question.other_args)
    except Stopped:
        command = shlex.join(["proctor", "run", "--", question.test])
        explanation = Explanation(
            test=question.test, cause="not-reproduced", runs=lab.starts, reproduce=command, complete=False
        )
        explanation.finding = "The tests had not even been listed, so nothing was tried."
    else:
        explanation = _investigate(lab, question, target, listing, on_start)
    doubts = explanation.not_established
    if not explanation.complete:
        cut = "It was interrupted" if engine.interrupted else f"The budget of {show_duration(question.budget)} ran out"
        doubts.insert(0, f"{cut} before the search was over.")
    if lab.hang_limit:
        doubts.append(f"It was taken for hung after {show_duration(lab.hang_limit)} at most; it may have ended later.")
    if explanation.cause in ("random", "always") and crowd > (os.cpu_count() or 1):
        doubts.append(f"The machine was busy (its load was {crowd:.1f}), so no run was free of load.")
    explanation.interrupted = engine.interrupted is not None
    explanation.duration = round(time.monotonic() - started, 3)
    return explanation


def _investigate(
    lab: Laboratory, question: Question, target: str, listing: Result, on_start: Callable[[str, Purpose], None]
) -> Explanation:
    settings = question.settings
    record = question.record if target == question.test else recall.find_record(target, settings.like)
    tests = list(dict.fromkeys(test.id for test in listing.tests))
    recorded = recall.recollect(record, tests) if record else None
    measured = like.tests_of(record.summary, record.step, target) if record else []
    lab.study(target, listing, selection.options_only(lab.args, listing), measured)
    notebook = Notebook(lab, on_start)
    search = Search(Puzzle(target, tests, _conditions(settings), recorded), notebook, secrets.randbits(32))
    finding = search.run()

    failing, studied = (finding.control, FAILS) if finding.symptom == PASSES else (finding.setup, finding.symptom)
    failures = list(filter(studied.shown_by, notebook.outcomes(failing)))
    failure = Failure(
        failing,
        rate=len(failures) / max(1, len(notebook.outcomes(failing))),
        hangs=any(each.kind == "timeout" for each in failures),
        any_seed=finding.cause in ("always", "not-reproduced") and not search.stopped,
    )
    reproduction = Reproduction(lab, listing, settings, resolve())
    command = reproduction.command(failure)
    doubts = list(wording.open_questions(finding, notebook, search))
    if recorded and recorded.outcome.verdict == "failed" and not any(map(search.is_recorded_failure, failures)):
        doubts.insert(0, f"The recorded failure is not explained: {shorten(recorded.outcome.message, 200)}")
        doubts += [each for each in question.sentences if each.startswith(("Not matched", "Left out"))]
    return Explanation(
        test=target,
        cause=finding.cause,
        culprits=_culprits(finding, reproduction),
        runs=lab.starts,
        reproduce=command,
        finding=wording.finding_sentence(finding, notebook, search),
        failure=shorten(failures[0].message, 500) if failures else "",
        at_import=finding.cause in ("order", "needs") and not finding.setup.before,
        imports=list(finding.setup.imports or ()) if finding.p_value is not None else [],
        p_value=finding.p_value,
        experiments=notebook.table(studied.kind),
        not_established=doubts,
        complete=not search.stopped,
    )


def _conditions(settings: Settings) -> Setup:
    """Fewer CPUs and load are suspects, to be tried with and without."""
    chosen = choose_cpus(settings.cpus, allowed_cpus())
    return Setup(cpus=settings.cpus if chosen and len(chosen) < usable_cpus() else None, load=settings.load)


def _culprits(finding: Finding, reproduction: Reproduction) -> list[str]:
    """Culprits are tests, so a module that does its harm at import is named by its first."""
    if finding.cause == "parallel":
        return finding.setup.neighbours
    if finding.cause in ("order", "needs"):
        return [*map(reproduction.stand_in, finding.setup.imports or ()), *finding.setup.before]
    return []
