"""`proctor why`: find out by experiment why a test fails."""

import time

from proctor._cli.arguments import Parser
from proctor._cli.experimenting import OTHER_OPTIONS, add_options, running_options
from proctor._diagnose import display
from proctor._diagnose.delivery import Delivery
from proctor._diagnose.why import Question
from proctor._engine.engine import Engine
from proctor._model.errors import UsageError

_ABOUT = f"""Find out why a test fails: the cause, the culprits and what they changed, and a command that reproduces it.
TEST_ID is pytest's, or unittest's dotted name. The arguments after -- choose the tests that may be run around it.
{OTHER_OPTIONS}"""
_DOING = {"confirm": "confirming, against a control", "undo": "looking for what was changed"}
_DOING["control"] = _DOING["confirm"]


def main(args: list[str]) -> int:
    parser = Parser("proctor why", _ABOUT, usage="proctor why TEST_ID [OPTIONS] [-- PYTEST ARGS]")
    add_options(parser)
    options, words, after_dashes = parser.read_known(args)
    given, rest, budget = running_options("why", options, words)
    test = _take_test(rest)
    question = Question(test, given, [*rest, *after_dashes], budget)
    delivery = Delivery(options.json, options.html)
    for sentence in question.sentences():
        delivery.terminal.print(f"proctor: {sentence}")
    started = time.monotonic()
    with Engine() as engine:
        with display.progress(budget or None, every=0) as advance:

            def show(name: str, purpose: str) -> None:
                advance(time.monotonic() - started, lambda: _DOING.get(purpose, f"trying it {name}"))

            explanation = question.answer(engine, show)
        return delivery.hand_over(explanation, display.explanation_lines(explanation), engine.interrupted)


def _take_test(words: list[str]) -> str:
    """The first word, unless options of pytest's come before it."""
    for index, word in enumerate(words):
        if word and not word.startswith("-") and (index == 0 or ("::" in word and words[index - 1] != "--deselect")):
            return words.pop(index)
    raise UsageError("name the test, as in `proctor why tests/test_cart.py::test_total`")
