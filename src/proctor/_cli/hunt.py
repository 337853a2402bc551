"""`proctor hunt`: look for flaky tests in a whole suite."""

import contextlib
import time

from proctor._cli.arguments import Parser
from proctor._cli.experimenting import OTHER_OPTIONS, add_options, running_options
from proctor._cli.spreading import cluster_hosts
from proctor._diagnose import display
from proctor._diagnose.delivery import Delivery
from proctor._diagnose.hunt import Hunter, prepare_hunt
from proctor._diagnose.running.session import open_session
from proctor._engine.engine import Engine
from proctor._model import verdicts

_ABOUT = f"""Look for flaky tests, and explain each as `proctor why` does. The suite runs in its default order,
reversed, and with each test twice; then, while the budget lasts, shuffled and under other conditions.
{OTHER_OPTIONS}"""


def main(args: list[str]) -> int:
    parser = Parser("proctor hunt", _ABOUT, usage="proctor hunt [OPTIONS] [-- PYTEST ARGS]")
    add_options(parser)
    parser.add_argument("--unittest", action="store_true", help="use unittest's runner, and its arguments")
    parser.add_argument("--fail-on-finding", action="store_true", help="exit with 1 if a flaky test is found")
    options, words, after_dashes = parser.read_known(args)
    given, rest, budget = running_options("hunt", options, words)
    choices, sentences = prepare_hunt(given, [*rest, *after_dashes], options.unittest)
    delivery = Delivery(options.json, options.html)
    for sentence in sentences:
        delivery.terminal.print(f"proctor: {sentence}")
    with Engine() as engine:
        with contextlib.ExitStack() as stack:
            hosts = stack.enter_context(cluster_hosts(choices.selection.settings, engine, delivery.terminal))
            session = stack.enter_context(open_session(engine, budget, choices.slots))
            advance = stack.enter_context(display.progress(budget or None, every=0))

            def say(words: str) -> None:
                advance(time.monotonic() - session.started, lambda: words)

            hunt = Hunter(session, choices, hosts, say).run()
        hunt.not_established += hosts.doubts if hosts else []
        hunt.command = choices.selection.masker().arguments(args)
        status = delivery.hand_over(hunt, display.hunt_lines(hunt), engine.interrupted)
    if status or not options.fail_on_finding:
        return status
    if hunt.findings:
        return verdicts.RED
    # A job that was to fail on a finding must not pass because it never got to look.
    return verdicts.INTERRUPTED if hunt.interrupted else verdicts.GREEN if hunt.has_looked else verdicts.NO_EVIDENCE
