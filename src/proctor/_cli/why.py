"""`proctor why`: find out by experiment why a test fails."""

import time

from proctor._cli.arguments import Parser, checked
from proctor._config.command_line import split_options
from proctor._diagnose import display
from proctor._diagnose.delivery import Delivery
from proctor._diagnose.why import explain, prepare
from proctor._engine.engine import Engine
from proctor._model.errors import UsageError
from proctor._model.spelling import option_words
from proctor._model.units import parse_duration

_NOT_FOR_WHY = ("repeat", "until_fail", "junitxml")
_ABOUT = """Find out why a test fails: the cause, the smallest set of culprits, and a command that reproduces it. The
test is run alone, in other orders, on fewer CPUs, under load, beside other tests and with other hash seeds. PYTEST ARGS
choose the tests that may be run around it. Options of `proctor run`, such as --env, --wipe, --timeout and --python,
apply to every experiment. Ctrl-C reports what is known so far."""


def _parser() -> Parser:
    parser = Parser("proctor why", _ABOUT, usage="proctor why TEST_ID [OPTIONS] [-- PYTEST ARGS]")
    add = parser.add_argument
    add("--budget", metavar="TIME", type=checked(parse_duration), help="stop after this long (10m; 0 is no limit)")
    add("--like", metavar="RUN", help="start from this run, such as a summary from CI, and not from the last")
    add("--json", metavar="FILE", help="write the result as JSON")
    add("--html", metavar="FILE", help="write the result as one page that opens offline")
    return parser


def main(args: list[str]) -> int:
    options, words, pytest_args = _parser().read_known(args)
    given, rest = split_options([*words, *(["--like", options.like] if options.like else [])])
    test = _take_test(rest)
    for field in _NOT_FOR_WHY:
        if field in given:
            raise UsageError(f"{option_words(field, None)[0]} has no meaning for `why`, which repeats runs as it needs")
    seconds = given.get("deadline", 600.0) if options.budget is None else options.budget
    question = prepare(test, given, [*rest, *pytest_args], seconds)
    delivery = Delivery(options.json, options.html)
    for sentence in question.sentences:
        delivery.terminal.print(f"proctor: {sentence}")
    started = time.monotonic()
    with Engine() as engine:
        with display.progress(seconds or None, every=0) as advance:

            def show(name: str, purpose: str) -> None:
                words = "confirming, against a control" if purpose in ("confirm", "control") else f"trying it {name}"
                advance(time.monotonic() - started, lambda: words)

            explanation = explain(engine, question, show)
        return delivery.hand_over(explanation, display.explanation_lines(explanation), engine.interrupted)


def _take_test(words: list[str]) -> str:
    """The first word, unless options of pytest's come before it."""
    for index, word in enumerate(words):
        if word and not word.startswith("-") and (index == 0 or ("::" in word and words[index - 1] != "--deselect")):
            return words.pop(index)
    raise UsageError("name the test, as in `proctor why tests/test_cart.py::test_total`")
