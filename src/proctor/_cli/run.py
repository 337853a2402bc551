"""`proctor run`."""

from proctor._cli.running import reports_even_on_error, single_agenda
from proctor._settings.command_line import HELP, split_options
from proctor._settings.options import Layer
from proctor._steps.conduct import conduct

# With these pytest runs no test on purpose, so there is nothing to require, wipe or repeat.
_RUNS_NO_TEST = frozenset(
    ["--collect-only", "--collectonly", "--co", "--fixtures", "--funcargs", "--fixtures-per-test", "--markers"]
) | {"--setup-plan", "--cache-show", "--version", "-V", "-VV", *HELP}
_JUST_ONCE: Layer = {"require": (None,), "wipe": (None,), "repeat": None, "until_fail": False}


def main(args: list[str]) -> int:
    with reports_even_on_error("run", args, "pytest"):
        given, rest = split_options(args)
        if any(word in HELP for word in rest):
            _print_help()
        if _RUNS_NO_TEST.intersection(rest):
            given |= _JUST_ONCE
        return conduct(single_agenda("run", "pytest", given, rest))


def _print_help() -> None:
    from proctor._settings.help import help_text

    about = "Supervise pytest. What proctor does not know goes to pytest, as does all after `--`."
    print(help_text("proctor run [OPTIONS] [PYTEST ARGS]", about), "\n\npytest's own options follow.\n", flush=True)
