"""`proctor compare`: tell whether a command fails more often under one condition than under another."""

import re
import shlex
from collections.abc import Sequence

import click

from proctor._config.command_line import split_options
from proctor._diagnose import display
from proctor._diagnose.compare import Tally, judge
from proctor._diagnose.delivery import Delivery
from proctor._model.errors import UsageError
from proctor._model.spelling import mask_variables
from proctor._model.statistics import MOST_TRIALS

_MOST_JOBS = 1024
_LOG_EVERY = 5.0  # seconds


@click.command(
    context_settings={"ignore_unknown_options": True, "help_option_names": ["-h", "--help"]},
    options_metavar="--trials N --arm NAME=OPTIONS --arm ...",
)
@click.option("--arm", "arms", multiple=True, metavar="NAME=OPTIONS", help="A condition, as options of `proctor exec`.")
@click.option("--trials", type=click.IntRange(1, MOST_TRIALS), metavar="N", help="How many trials each arm gets.")
@click.option("--jobs", type=click.IntRange(1, _MOST_JOBS), metavar="J", help="How many trials run at once (1).")
@click.option("--counts", multiple=True, metavar="NAME=K/N", help="Run nothing, and judge K failures in N trials.")
@click.option("--json", "json_path", metavar="FILE", help="Write the result as JSON.")
@click.option("--html", "html_path", metavar="FILE", help="Write the result as one page that opens offline.")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[OPTIONS] -- COMMAND...")
@click.pass_obj
def command(
    after_dashes: list[str],
    arms: Sequence[str],
    trials: int | None,
    jobs: int | None,
    counts: Sequence[str],
    json_path: str | None,
    html_path: str | None,
    words: Sequence[str],
) -> int:
    """Run COMMAND many times under each arm's conditions, interleaved, and compare how often it fails.

    Each arm after the first is held against the first. Options of `proctor exec` outside an arm apply to all.
    Ctrl-C reports the trials made so far.
    """
    common, stray = split_options(words, "exec")
    if counts:
        if arms or trials or jobs or words or after_dashes:
            raise UsageError("--counts judges trials made elsewhere, so it goes with no --arm, --trials or command")
        comparison = judge([_read_counts(name, text) for name, text in _named(counts, "--counts", "K/N")])
        return Delivery(json_path, html_path).hand_over(comparison, display.comparison_lines(comparison))
    named = _named(arms, "--arm", "OPTIONS")
    if stray or not after_dashes:
        raise UsageError("give the command to try after --, as in `-- ./start-server --check`")
    if trials is None:
        raise UsageError("--trials N is missing: how many trials is each arm to get?")

    from proctor._diagnose.trials import read_arm, run_trials
    from proctor._engine.engine import Engine

    conditions = [read_arm(name, options, common, after_dashes) for name, options in named]
    delivery, total = Delivery(json_path, html_path), trials * len(conditions)
    for condition in conditions:
        for sentence in condition.sentences:
            delivery.terminal.print(f"proctor: {condition.name}: {sentence}")
    with Engine() as engine:
        with display.progress(total, _LOG_EVERY) as advance:

            def show(tallies: Sequence[Tally]) -> None:
                done = sum(tally.trials for tally in tallies)
                advance(done, lambda: f"{done:,} of {total:,} trials; failed: {_failures(tallies)}")

            comparison = run_trials(engine, after_dashes, conditions, trials, jobs or 1, show)
        shared = shlex.split(mask_variables(shlex.join(words)))
        comparison.options = ["--trials", str(trials), *(["--jobs", str(jobs)] if jobs else []), *shared]
        return delivery.hand_over(comparison, display.comparison_lines(comparison), engine.interrupted)


def _failures(tallies: Sequence[Tally]) -> str:
    return ", ".join(f"{tally.name} {tally.failures:,}" for tally in tallies)


def _named(texts: Sequence[str], option: str, form: str) -> list[tuple[str, str]]:
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name.strip() or name.startswith("-"):
            raise UsageError(f"{option} {text!r} is not NAME={form}")
        if name in found:
            raise UsageError(f"{option}: two arms are named {name!r}")
        found[name] = value
    if len(found) < 2:
        raise UsageError(f"a comparison needs two arms or more; give {option} NAME={form} for each")
    return list(found.items())


def _read_counts(name: str, text: str) -> Tally:
    match = re.fullmatch(r"\s*([0-9]{1,20})\s*/\s*([0-9]{1,20})\s*", text)
    if not match:
        raise UsageError(f"--counts {name}: {text!r} is not K/N, failures and trials, such as 3/200")
    failures, trials = map(int, match.groups())
    if failures > trials:
        raise UsageError(f"--counts {name}={failures}/{trials}: there cannot be more failures than trials")
    if not 0 < trials <= MOST_TRIALS:
        raise UsageError(f"--counts {name}={failures}/{trials}: the trials must number from 1 to {MOST_TRIALS:,}")
    return Tally(name, trials=trials, failures=failures)


def main(args: list[str]) -> int:
    cut = args.index("--") if "--" in args else len(args)
    return command.main(args[:cut], prog_name="proctor compare", standalone_mode=False, obj=args[cut + 1 :]) or 0
