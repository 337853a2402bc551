"""What `why` and `hunt` share."""

import argparse
from collections.abc import Sequence

from proctor._cli.arguments import Parser, checked
from proctor._config.command_line import split_options
from proctor._config.options import Layer
from proctor._model.errors import UsageError
from proctor._model.spelling import option_words
from proctor._model.units import parse_duration

_DEFAULT_BUDGET = 600.0
_MEANINGLESS = ("repeat", "until_fail", "recheck", "junitxml", "shard")
OTHER_OPTIONS = """Options of `proctor run`, such as --env, --wipe, --timeout and --python, apply to every
experiment; with -n N, up to N run side by side where they share nothing. Ctrl-C reports what is known so far."""


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--budget", metavar="TIME", type=checked(parse_duration), help="stop after this long (10m; 0 is no limit)")
    add("--like", metavar="RUN", help="start from this run, such as a summary from CI")
    add("--json", metavar="FILE", help="write the result as JSON")
    add("--html", metavar="FILE", help="write the result as one page that opens offline")


def running_options(command: str, own: argparse.Namespace, words: Sequence[str]) -> tuple[Layer, list[str], float]:
    """The options of `proctor run` among the words, the other words, and the budget."""
    given, rest = split_options([*words, *(["--like", own.like] if own.like else [])])
    for field in (*_MEANINGLESS, *(["cluster"] if command == "why" else [])):
        if given.get(field):
            raise UsageError(f"{option_words(field, None)[0]} has no meaning for `{command}`")
    return given, rest, given.get("deadline", _DEFAULT_BUDGET) if own.budget is None else own.budget
