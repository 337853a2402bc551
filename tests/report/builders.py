"""Summaries made from events, as the engine makes them."""

import io

from msgspec.structs import replace

from proctor._model import events
from proctor._model.gates import check_gates
from proctor._model.settings import Settings
from proctor._model.summary import Attempt, Incident, Machine, Process, Step
from proctor._model.summary_builder import SummaryBuilder
from proctor._report.terminal.closing import print_closing
from proctor._report.terminal.console import Terminal


class Run:
    def __init__(self, plan=None, commit="c0ffee", cwd="/project", host=""):
        start = events.RunStarted(
            events.JOURNAL_FORMAT, "r1", "1", "run", plan, 1.7e9, cwd, commit, None, Machine(host=host)
        )
        self.results = SummaryBuilder(start)

    def step(self, tests=(), *, incidents=(), settings=None, quarantined=(), **fields):
        """`tests` maps an id to its attempts; a verdict stands for an attempt, and one for a list of one.

        `quarantined` maps an id to its reason and date.
        """
        step = Step(**{"runner": "pytest", "settings": Settings(**settings or {})} | fields)
        tests = dict(tests)
        self.results.apply(events.StepStarted(step))
        self.results.apply(events.Selected([(name, name.partition("::")[0] if "::" in name else "") for name in tests]))
        for name, reason in dict(quarantined).items():
            self.results.apply(events.Quarantined(list(tests).index(name), *reason))
        for index, attempts in enumerate(tests.values()):
            for attempt in attempts if isinstance(attempts, list) else [attempts]:
                attempt = Attempt(verdict=attempt) if isinstance(attempt, str) else attempt
                self.results.apply(events.Attempted(index, attempt))
        own = [replace(each, step=step.name, round=step.round) for each in incidents]
        for incident in [*own, *check_gates(step, self.results.latest_tests(), own)]:
            self.results.apply(events.Happened(incident))
        return self

    def summary(self):
        self.results.apply(events.RunEnded(2.5))
        return self.results.summary()


def summary_of(tests=(), **fields):
    return Run().step(tests, **fields).summary()


def skip(reason):
    return Attempt(verdict="skipped", message=reason)


def failure(message="assert 1 == 2", **fields):
    return Attempt(**{"verdict": "failed", "message": message, "detail": f"traceback of {message}"} | fields)


def leak(owner, command, pid=77, **fields):
    return Incident(kind="leak", phase="call", subject=owner, processes=[Process(pid=pid, command=command)], **fields)


def closing(summary, **options):
    stream = io.StringIO()
    print_closing(summary, Terminal(stream), **options)
    return stream.getvalue()
