"""Picks proctor's options out of a command line, and leaves the rest for the runner."""

import contextlib
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from proctor._config.options import OPTIONS, RESET, Layer, Option, put
from proctor._model.errors import BadValue, UsageError, hint
from proctor._model.summary import Runner

HELP = ("-h", "--help")
PREFIX = "--proctor-"
WORKER_OPTIONS = ("-n", "--numprocesses", "--dist")  # as xdist spells them

_SPELLINGS = {option.spelling: option for option in OPTIONS} | {
    f"--{alias}": option for option in OPTIONS for alias in option.aliases
}
_NEGATIONS = {option.negation: option for option in OPTIONS if option.negation}
_SHORT_SPELLINGS = {PREFIX + name.lstrip("-"): name for name in (*_SPELLINGS, *_NEGATIONS)}

# The word after one of these is its value, however much it looks like an option of proctor's.
_TAKES_VALUE = {
    "pytest": re.compile(
        r"-[vqxsl]*[kmcoprW]|--(deselect|ignore|ignore-glob|override-ini|config-file|rootdir|basetemp|confcutdir"
        r"|pythonwarnings|junit-?prefix|log-(cli-|file-)?(date-)?format|log-file|doctest-glob)"
    ),
    "unittest": re.compile(r"-[vqfcb]*[kspt]|--(start-directory|pattern|top-level-directory)"),
}
_LISTINGS = {"--collect-only", "--collectonly", "--co", "--setup-plan", "--markers", "--cache-show"}
_LISTINGS |= {"--fixtures", "--funcargs", "--fixtures-per-test"}
_FLAGS_THEN_WORKERS = re.compile(r"(-[vqxsl]+)(n.*)")  # -xn2
_NOT_OFFERED = {
    "--tx": "--tx: proctor's workers all run on this machine; use -n, or --shard for several machines",
    "--looponfail": "--looponfail (-f): use `proctor watch`, which runs the tests again after each save",
}


class _Given(NamedTuple):
    name: str  # as it was typed
    value: str | None

    @property
    def short(self) -> str:
        return _SHORT_SPELLINGS.get(self.name, self.name)


def split_options(args: Sequence[str], runner: Runner = "pytest", folder: str | None = None) -> tuple[Layer, list[str]]:
    """Return proctor's options, and in their order the other arguments, less the first `--`.

    For `exec` the options end where the command begins. Relative paths start at `folder`, or else here.
    """
    layer: Layer = {}
    rest = []
    for token in _tokens(args, runner):
        if isinstance(token, str):
            rest.append(token)
            continue
        try:
            put(layer, *_read(token, folder or os.getcwd()))
        except UsageError as error:
            if runner == "pytest" and _may_be_a_conftests(token.name):
                raise UsageError(f"{error} (if your project has this option too, {ambiguity(token.name)})") from None
            raise
    return layer, rest


def short_options(args: Sequence[str]) -> tuple[str, ...]:
    """proctor's options that were typed without `--proctor-`."""
    names = (token.name for token in _tokens(args, "pytest") if isinstance(token, _Given))
    return tuple(dict.fromkeys(filter(_may_be_a_conftests, names)))


def pytest_words(args: Sequence[str]) -> list[str]:
    """The arguments that go to pytest, even where proctor's own have a mistake."""
    return [token for token in _tokens(args, "pytest") if isinstance(token, str)]


def only_lists(pytest_args: Sequence[str]) -> bool:
    """Whether pytest is asked to list something instead of running tests."""
    return not _LISTINGS.isdisjoint(pytest_args)


def take_prefixed(args: Sequence[str], also: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """Split pytest's own command line into each `--proctor-NAME` with its value, and the rest.

    `also` are options of pytest's that mean the same to proctor, and are to count as proctor's.
    """
    own: list[str] = []
    rest: list[str] = []
    left = deque(args)
    while left and left[0] != "--":
        name, value = _name_and_value(word := left.popleft())
        if name.startswith(PREFIX) or name in also:
            option = _SPELLINGS.get(_SHORT_SPELLINGS.get(name, name))
            own.append(word)
            if value is None and option and option.metavar and left and not _is_option(left[0]):
                own.append(left.popleft())
        else:
            rest.append(word)
            if left and _TAKES_VALUE["pytest"].fullmatch(word):
                rest.append(left.popleft())
    return own, [*rest, *left]


def ambiguity(option: str) -> str:
    return f"write `{PREFIX}{option[2:]}` for proctor's, and `-- {option}` for the project's"


def _may_be_a_conftests(name: str) -> bool:
    return name.startswith("--") and (name in _SPELLINGS or name in _NEGATIONS)


def valid_options(args: Sequence[str], runner: Runner) -> Layer:
    """The valid options of a command line that has a mistake, so that its reports can still be written."""
    layer: Layer = {}
    for token in _tokens(args, runner):
        if isinstance(token, _Given):
            with contextlib.suppress(UsageError):
                put(layer, *_read(token, os.getcwd()))
    return layer


def asks_for_help(args: Sequence[str]) -> bool:
    """Whether `exec` is asked for its own help, rather than to run a command that is."""
    return any(isinstance(token, _Given) and token.name in HELP for token in _tokens(args, "exec"))


def unknown_option(name: str, others: Sequence[str] = ()) -> UsageError:
    choices = _SHORT_SPELLINGS if name.startswith(PREFIX) else [*_SPELLINGS, *others]
    return UsageError(f"unknown option {name}{hint(name, choices)}")


def _tokens(args: Sequence[str], runner: Runner) -> Iterator[_Given | str]:
    """proctor's options come as a _Given, unchecked, and the runner's arguments as they are."""
    left = deque(args)
    while left and (word := left.popleft()) != "--":
        name, value = _name_and_value(word)
        if option := _SPELLINGS.get(_SHORT_SPELLINGS.get(name, name)):
            if value is None and option.metavar and left and not _is_option(left[0]):
                value = left.popleft()
            yield _Given(name, value)
        elif name in _NEGATIONS or name.startswith(PREFIX) or (runner == "exec" and word.startswith("-")):
            yield _Given(name, value)
        elif runner == "pytest" and (name in _NOT_OFFERED or re.fullmatch(r"-[vqxsl]*f", word)):
            yield _Given(name if name in _NOT_OFFERED else "--looponfail", value)
        elif runner != "exec" and (cluster := _FLAGS_THEN_WORKERS.fullmatch(word)):
            yield cluster[1]
            left.appendleft(f"-{cluster[2]}")
        else:
            yield word
            if runner == "exec":
                break
            if left and _TAKES_VALUE[runner].fullmatch(word):
                yield left.popleft()
    yield from left


def _name_and_value(word: str) -> tuple[str, str | None]:
    if word.startswith("--") and "=" in word:
        name, _, value = word.partition("=")
        return name, value
    if word.startswith("-n") and word != "-n":
        return "-n", word[2:].removeprefix("=")
    return word, None


def _is_option(word: str) -> bool:
    """As argparse sees it: a negative number, or words with a space between them, are a value."""
    return bool(re.fullmatch(r"--|--?[A-Za-z][\w-]*(=.*)?", word, re.DOTALL))


def _read(given: _Given, folder: str) -> tuple[Option, object]:
    name, value = given
    if name in _NOT_OFFERED:
        raise UsageError(f"proctor does not offer {_NOT_OFFERED[name]}")
    option = _SPELLINGS.get(given.short) or _NEGATIONS.get(given.short)
    if option is None:
        raise unknown_option(name)
    if given.short in _NEGATIONS or not option.metavar:
        if value is not None:
            raise UsageError(f"{name} takes no value")
        return option, (RESET,) if option.subject else given.short not in _NEGATIONS
    if value is None:
        raise UsageError(f"{name} needs a value: {option.spelling} {option.metavar}")
    try:
        return option, option.read(value, folder)
    except BadValue as error:
        raise UsageError(f"{name}: {error}") from None
