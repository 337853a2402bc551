"""Running `compare`'s trials on the engine."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from proctor._config.command_line import split_options
from proctor._config.conditions import parse_condition
from proctor._config.options import Layer
from proctor._config.resolve import resolve
from proctor._diagnose import like
from proctor._diagnose.compare import Tally, interleaved, judge
from proctor._diagnose.hosts import TrialHosts
from proctor._engine.trials import TrialResult
from proctor._model.cpus import choose_cpus
from proctor._model.diagnosis import Comparison
from proctor._model.errors import UsageError
from proctor._model.settings import Settings
from proctor._model.spelling import option_words
from proctor._model.text import plural
from proctor._os import shell
from proctor._os.files import find_program
from proctor._os.machine import allowed_cpus
from proctor._plan.wipe import check_wipe, wipe
from proctor._store.masking import Masker

# These act on a run as a whole, which an arm is not.
_NOT_FOR_AN_ARM = ("repeat", "until_fail", "recheck", "deadline", "json", "junitxml", "shard", "shard_by", "workers")


@dataclass(frozen=True)
class PlannedArm:
    """An arm, before its trials."""

    name: str
    options: str
    settings: Settings
    sentences: Sequence[str] = ()  # of --like


def read_arm(name: str, options: str, common: Layer, command: Sequence[str]) -> PlannedArm:
    """`common` holds the options that were given for all arms. Raises UsageError."""
    try:
        layer, rest = split_options(shell.split(options), "exec")
        if rest:
            raise UsageError(f"{rest[0]!r} is no option; the command goes after --, and is the same for every arm")
        for field in _NOT_FOR_AN_ARM:
            if field in layer or (field in common and field != "deadline"):
                raise UsageError(f"{option_words(field, None)[0]} has no meaning for a trial")
        settings, sentences = resolve(common, layer), []
        if settings.like:
            imitation = like.imitate(settings.like, "exec", command, layer)
            seed = {"PYTHONHASHSEED": imitation.hash_seed} if imitation.hash_seed else {}
            settings, sentences = resolve(imitation.layer, {"env": seed}, common, layer), imitation.sentences
        if "cluster" in layer:
            raise UsageError("--cluster goes outside the arms, since every host runs every arm")
        if not settings.cluster:  # its hosts check for themselves
            _check(settings, command)
    except (UsageError, ValueError) as error:
        raise UsageError(f"--arm {name}: {error}") from None
    return PlannedArm(name, options, settings, sentences)


def _check(settings: Settings, command: Sequence[str]) -> None:
    choose_cpus(settings.cpus, allowed_cpus())
    check_wipe(settings.wipe)
    if not find_program(command[0], settings.env.get("PATH")):
        raise UsageError(f"{command[0]}: no such command, or it is not executable")
    for condition in map(parse_condition, settings.require):
        from proctor._plan.requirements import judge_machine

        if condition.kind != "import" and not (finding := judge_machine(condition, settings)).met:
            raise UsageError(str(finding))


def run_trials(
    hosts: TrialHosts,
    command: Sequence[str],
    arms: Sequence[PlannedArm],
    trials: int,
    jobs: int,
    on_progress: Callable[[Sequence[Tally]], None],
) -> Comparison:
    started = time.monotonic()
    deadline = min(arm.settings.deadline or float("inf") for arm in arms)
    mask = Masker(os.environ, command)
    for arm in arms:
        mask.add(arm.settings.env)
    settings = {arm.name: arm.settings for arm in arms}
    tallies = {arm.name: Tally(arm.name, masked_options(arm.options)) for arm in arms}
    in_order = list(tallies.values())

    def upcoming() -> Iterator[tuple[str, Settings]]:
        for name in interleaved(list(settings), trials):
            if time.monotonic() - started > deadline:
                return
            if not settings[name].cluster:
                wipe(settings[name].wipe)
            yield name, settings[name]

    def take(result: TrialResult) -> None:
        if result.verdict == "not_run":
            return
        outcome = _outcome(result)
        tallies[result.arm].add(result.duration, outcome, mask(result.output) if outcome else "")
        on_progress(in_order)

    hosts.run_trials(list(command), upcoming(), jobs=min(jobs, trials * len(arms)), on_result=take)
    comparison = judge(in_order)
    doubts = comparison.not_established
    if (done := sum(tally.trials for tally in in_order)) < trials * len(arms):
        is_late = time.monotonic() - started > deadline
        cut = "Interrupted" if hosts.interrupted else "Stopped by the deadline" if is_late else "Stopped"
        doubts.insert(
            0,
            f"{cut} after {done:,} of {plural(trials * len(arms), 'trial')}. Trials that were cut short do not count,"
            " and a p-value is too small if the moment to stop was chosen by the counts.",
        )
    if jobs > 1 and any(arm.settings.wipe or arm.settings.load for arm in arms):
        doubts.append("With several jobs, one trial's --wipe or --load also reaches the trials that run beside it.")
    if len({arm.settings.leaks == "keep" for arm in arms}) > 1:
        doubts.append("What an arm with --leaks keep left running was also there during the other arms' later trials.")
    return replace(
        comparison,
        command=mask.arguments(command),
        interrupted=hosts.interrupted is not None,
        duration=round(time.monotonic() - started, 3),
    )


def masked_options(options: str) -> str:
    """Options as they were typed, unless one of them holds a secret."""
    words = shell.split(options)
    masked = Masker(os.environ, words).arguments(words)
    return options if masked == words else shell.join(masked)


def _outcome(result: TrialResult) -> str | None:
    if result.verdict == "passed":
        return None
    if result.verdict == "timeout":
        return "timeout"
    return result.signal or (f"exit {result.status}" if result.status else "leak")
