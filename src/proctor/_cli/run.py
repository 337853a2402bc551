"""`proctor run`."""

import dataclasses

from proctor._cli.running import reports_even_on_error, single_request
from proctor._config.command_line import HELP, ambiguity, pytest_words, short_options, split_options
from proctor._config.conftests import ambiguous_options
from proctor._config.options import RESET, Layer
from proctor._model.errors import UsageError
from proctor._plan.supervise import supervise

_QUESTIONS = {"--version", "-V", "-VV", *HELP}
_LISTINGS = {"--collect-only", "--collectonly", "--co", "--setup-plan", "--markers", "--cache-show"}
_LISTINGS |= {"--fixtures", "--funcargs", "--fixtures-per-test"}
# Where pytest runs no test on purpose, there is nothing to require, wipe or repeat.
_JUST_ONCE: Layer = {"require": (RESET,), "wipe": (RESET,), "repeat": None, "until_fail": False}


def main(args: list[str]) -> int:
    short = short_options(args)
    ambiguous = ambiguous_options(short, pytest_words(args))
    # A conftest's own --json may name an input, which a report must not replace.
    with reports_even_on_error("run", [] if "--json" in ambiguous else args, "pytest"):
        for option, conftest in ambiguous.items():
            raise UsageError(f"{option} is an option of proctor and of {conftest}: {ambiguity(option)}")
        given, rest = split_options(args)
        if any(word in HELP for word in rest):
            _print_help()
        if _QUESTIONS.isdisjoint(rest):
            given |= {} if _LISTINGS.isdisjoint(rest) else _JUST_ONCE
            return supervise(single_request("run", "pytest", given, rest, short))
        given = {"json": None, "junitxml": None} | given | _JUST_ONCE  # the last real run's reports stay
        return supervise(dataclasses.replace(single_request("run", "pytest", given, rest), keep=False))


def _print_help() -> None:
    from proctor._config.help import help_text

    about = "Supervise pytest. What proctor does not know goes to pytest, as does all after `--`."
    print(help_text("proctor run [OPTIONS] [PYTEST ARGS]", about), "\n\npytest's own options follow.\n", flush=True)
