"""`proctor watch`."""

from proctor._cli.help import print_help
from proctor._cli.running import single_request
from proctor._config.addopts import prefixed_addopts
from proctor._config.command_line import HELP, pytest_words, short_options, split_options
from proctor._config.conftests import ambiguous_options, refuse_ambiguous
from proctor._model.errors import UsageError
from proctor._model.spelling import option_words
from proctor._plan.preflight import check_descriptors, check_request
from proctor._plan.request import RunRequest

_ABOUT = (
    "Run pytest, and after each save run again: the last failures first, then the test modules that import a changed "
    "file. Any other changed file reruns the whole selection. Between runs, a runs all, f the failures, and q quits."
)
_NOT_FOR_WATCH = {"repeat": None, "until_fail": False, "like": None, "shard": None, "cluster": None}


def main(args: list[str]) -> int:
    if any(word in HELP for word in pytest_words(args)):
        return print_help("proctor watch [OPTIONS] [PYTEST ARGS]", _ABOUT)
    from proctor._watch.loop import watch

    check_descriptors()
    check_request(_request(args))
    return watch(lambda: _request(args))


def _request(args: list[str]) -> RunRequest:
    short = short_options(args)
    refuse_ambiguous(ambiguous_options(short, pytest_words(args)))
    given, rest = split_options([*prefixed_addopts(), *args])
    for field in _NOT_FOR_WATCH:
        if given.get(field):
            raise UsageError(f"{option_words(field, None)[0]} has no meaning for `watch`")
    return single_request("run", "pytest", given | _NOT_FOR_WATCH, rest, short_options=short)
