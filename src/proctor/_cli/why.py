"""`proctor why`: find out by experiment why a test fails."""

import time
from collections.abc import Sequence

import click

from proctor._config.command_line import split_options
from proctor._diagnose import display
from proctor._diagnose.delivery import Delivery
from proctor._diagnose.why import explain, prepare
from proctor._engine.engine import Engine
from proctor._model.errors import BadValue, UsageError
from proctor._model.spelling import option_words
from proctor._model.units import parse_duration

_NOT_FOR_WHY = ("repeat", "until_fail", "junitxml")


# `-h` is looked for in `main`: click would find it within pytest's `-khang`.
@click.command(context_settings={"ignore_unknown_options": True}, options_metavar="")
@click.option("--budget", metavar="TIME", help="Stop after this long, with what is known by then (10m; 0 is no limit).")
@click.option("--like", metavar="RUN", help="Start from this run, such as a summary from CI, and not from the last.")
@click.option("--json", "json_path", metavar="FILE", help="Write the result as JSON.")
@click.option("--html", "html_path", metavar="FILE", help="Write the result as one page that opens offline.")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="TEST_ID [OPTIONS] [-- PYTEST ARGS]")
@click.pass_obj
def command(
    pytest_args: list[str],
    budget: str | None,
    like: str | None,
    json_path: str | None,
    html_path: str | None,
    words: Sequence[str],
) -> int:
    """Find out why a test fails: the cause, the smallest set of culprits, and a command that reproduces it.

    The test is run alone, in other orders, on fewer CPUs, under load, beside other tests and with other hash seeds.
    PYTEST ARGS choose the tests that may be run around it. Options of `proctor run`, such as --env, --wipe, --timeout
    and --python, apply to every experiment. Ctrl-C reports what is known so far.
    """
    given, rest = split_options([*words, *(["--like", like] if like else [])])
    test = _take_test(rest)
    for field in _NOT_FOR_WHY:
        if field in given:
            raise UsageError(f"{option_words(field, None)[0]} has no meaning for `why`, which repeats runs as it needs")
    try:
        seconds = given.get("deadline", 600.0) if budget is None else parse_duration(budget)
    except BadValue as error:
        raise UsageError(f"--budget: {error}") from None
    question = prepare(test, given, [*rest, *pytest_args], seconds)
    delivery = Delivery(json_path, html_path)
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


def main(args: list[str]) -> int:
    cut = args.index("--") if "--" in args else len(args)
    own = ["--help" if word == "-h" else word for word in args[:cut]]
    return command.main(own, prog_name="proctor why", standalone_mode=False, obj=args[cut + 1 :]) or 0
