"""`proctor run`."""

from typing import Any

from msgspec.structs import replace

from proctor._caller.coverage import measuring
from proctor._cli.help import print_help
from proctor._cli.running import reports_even_on_error, single_request
from proctor._config.addopts import prefixed_addopts
from proctor._config.command_line import HELP, only_lists, pytest_words, short_options, split_options
from proctor._config.conftests import ambiguous_options, refuse_ambiguous
from proctor._config.options import RESET, Layer
from proctor._plan.supervise import supervise

_ABOUT = "Supervise pytest. What proctor does not know goes to pytest, as does all after `--`."
_HELP_OR_VERSION = {"--version", "-V", "-VV", *HELP}
# Where pytest runs no test on purpose, there is nothing to require, wipe, repeat or spread.
_JUST_ONCE: Layer = {"require": (RESET,), "wipe": (RESET,), "repeat": None, "until_fail": False, "cluster": None}


def main(args: list[str], **job_fields: Any) -> int:
    """`job_fields` come from `pytest --proctor`."""
    short = short_options(args)
    ambiguous = ambiguous_options(short, pytest_words(args))
    # A conftest's own --json may name an input, which a report must not replace.
    with reports_even_on_error("run", [] if "--json" in ambiguous else args, "pytest"), measuring() as coverage:
        refuse_ambiguous(ambiguous)
        given, rest = split_options([*prefixed_addopts(), *args])
        if any(word in HELP for word in rest):
            print_help("proctor run [OPTIONS] [PYTEST ARGS]", _ABOUT)
            print("\npytest's own options follow.\n", flush=True)
        keep = _HELP_OR_VERSION.isdisjoint(rest)
        if not keep:
            given = {"json": None, "junitxml": None} | given  # the last real run's reports stay
        if not keep or only_lists(rest):
            given |= _JUST_ONCE
        job_fields = {"short_options": short, "coverage": coverage} | job_fields
        return supervise(replace(single_request("run", "pytest", given, rest, **job_fields), keep=keep))
