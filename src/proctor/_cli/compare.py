"""`proctor compare`: tell whether a command fails more often under one condition than under another."""

import os
import re
from collections.abc import Sequence

from proctor._cli.arguments import Parser, checked
from proctor._config.command_line import split_options
from proctor._diagnose import display
from proctor._diagnose.compare import Tally, judge
from proctor._diagnose.delivery import Delivery
from proctor._model import kinds
from proctor._model.errors import UsageError
from proctor._model.statistics import MOST_TRIALS
from proctor._store.masking import Masker

_MOST_JOBS = 1024
_LOG_EVERY = 5.0  # seconds
_USAGE = "proctor compare --trials N --arm NAME=OPTIONS --arm ... [OPTIONS] -- COMMAND..."
_ABOUT = """Run COMMAND many times under each arm's conditions, interleaved, and compare how often it fails. Each arm
after the first is held against the first. Options of `proctor exec` outside an arm apply to all. Ctrl-C reports the
trials made so far."""


def _parser() -> Parser:
    parser = Parser("proctor compare", _ABOUT, usage=_USAGE)
    add = parser.add_argument
    add("--arm", action="append", default=[], metavar="NAME=OPTIONS", help="a condition, as options of `proctor exec`")
    add("--trials", type=checked(kinds.count(1, MOST_TRIALS).read), metavar="N", help="how many trials each arm gets")
    add("--jobs", type=checked(kinds.count(1, _MOST_JOBS).read), metavar="J", help="how many trials run at once (1)")
    add("--counts", action="append", default=[], metavar="NAME=K/N", help="run nothing; judge K failures in N trials")
    add("--json", metavar="FILE", help="write the result as JSON")
    add("--html", metavar="FILE", help="write the result as one page that opens offline")
    return parser


def main(args: list[str]) -> int:
    options, words, after_dashes = _parser().read_known(args)
    arms, trials, jobs, counts = options.arm, options.trials, options.jobs, options.counts
    common, stray = split_options(words, "exec")
    if counts:
        if arms or trials or jobs or words or after_dashes:
            raise UsageError("--counts judges trials made elsewhere, so it goes with no --arm, --trials or command")
        comparison = judge([_read_counts(name, text) for name, text in _named(counts, "--counts", "K/N")])
        return Delivery(options.json, options.html).hand_over(comparison, display.comparison_lines(comparison))
    named = _named(arms, "--arm", "OPTIONS")
    if stray or not after_dashes:
        raise UsageError("give the command to try after --, as in `-- ./start-server --check`")
    if trials is None:
        raise UsageError("--trials N is missing: how many trials is each arm to get?")

    from proctor._cli.spreading import cluster_hosts
    from proctor._diagnose.trials import read_arm, run_trials
    from proctor._engine.engine import Engine

    conditions = [read_arm(name, own, common, after_dashes) for name, own in named]
    delivery, total = Delivery(options.json, options.html), trials * len(conditions)
    for condition in conditions:
        for sentence in condition.sentences:
            delivery.terminal.print(f"proctor: {condition.name}: {sentence}")
    with Engine() as engine:
        with (
            cluster_hosts(conditions[0].settings, engine, delivery.terminal) as hosts,
            display.progress(total, _LOG_EVERY) as advance,
        ):

            def show(tallies: Sequence[Tally]) -> None:
                done = sum(tally.trials for tally in tallies)
                advance(done, lambda: f"{done:,} of {total:,} trials; failed: {_failures(tallies)}")

            comparison = run_trials(hosts or engine, after_dashes, conditions, trials, jobs or 1, show)
        comparison.not_established += hosts.doubts if hosts else []
        shared = Masker(os.environ, words).arguments(words)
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
