"""proctor's own client, run against made-up hosts on a made-up clock. `benchmarks/cluster.py` uses it too."""

import heapq
import itertools
import math
import queue
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from proctor._cluster import messages
from proctor._cluster.cluster import Cluster
from proctor._cluster.dispatcher import Dispatcher
from proctor._cluster.hosts import Heard, Host, Joined
from proctor._cluster.suite import Suite
from proctor._model import events
from proctor._model.job import Job
from proctor._model.settings import Settings
from proctor._model.summary import Attempt, Machine, Step
from proctor._plan.request import Rounds
from proctor._protocol.messages import CollectedTest
from proctor._report.terminal.console import Terminal
from proctor._store.recorder import Recorder

_LATENCY = 0.01  # seconds, for a command to reach a host
_LONGEST_RUN = 1e5  # seconds; a simulation that gets there would never end


class Case(NamedTuple):
    collected: CollectedTest
    seconds: float
    fails: bool = False
    kills_host: bool = False


def case(number, seconds, fails=False, kills_host=False, group="", **mark):
    module = f"test_{number // 50}.py"
    marks = (((), mark),) if mark else ()
    collected = CollectedTest(f"{module}::test_{number}", module, number, marks, group=group)
    return Case(collected, seconds, fails, kills_host)


class Execution(NamedTuple):
    test: int
    round: int
    host: Host
    share: int
    start: float
    end: float
    reported: bool  # false if its host was lost first


@dataclass
class FakeHost:
    """What a made-up host is like."""

    slowness: float = 1.0
    gpus: int = 0
    lost_at: float = math.inf  # another like it then takes its place
    inbox: deque = field(default_factory=deque)
    is_waiting: bool = False
    outbox: list = field(default_factory=list)
    sent_at: float = -math.inf


class Simulation:
    """It is the dispatcher's run, the cluster's link, and that link's queue of news."""

    directory, is_interrupted, expired, has_workers = None, False, False, True

    def __init__(self, cases, hosts, start_up=1.0, pause=0.0):
        self.now, self.news = 0.0, self
        self.executions, self.counts = [], Counter()
        self._cases, self._start_up, self._pause = cases, start_up, pause
        self._listing = [each.collected for each in cases]
        self._timers, self._heard, self._order = [], deque(), itertools.count()
        self._hosts = {}
        self._join(hosts)

    def run(self, rounds=1, **settings):
        start = events.RunStarted(events.JOURNAL_FORMAT, "0", "0", "run", None, 0.0, "", None, None, Machine())
        self.recorder = Recorder(start, False, {})
        self.record = self.recorder.record
        cluster = Cluster("simulated", self, Terminal(None))
        suite = Suite(cluster, Job("unittest", [], Settings(**settings)))
        suite.durations = {}
        try:
            Dispatcher(cluster, self, suite, Rounds(rounds), 1).run()
            self.record(events.RunEnded(self.now))
            return self.recorder.finish()
        finally:
            self.recorder.discard()

    # As the client sees it.

    @property
    def results(self):
        return self.recorder.results

    def elapsed(self):
        return self.now

    def qsize(self):
        return len(self._heard)

    def get(self, timeout):
        if not self._heard:
            limit = self.now + timeout
            assert limit < _LONGEST_RUN, "the run does not end"
            while self._timers and self._timers[0][0] <= limit:
                self.now, _, action = heapq.heappop(self._timers)
                action()
                if self._heard:
                    limit = min(limit, self.now + _LATENCY)
            self.now = limit
        if not self._heard:
            raise queue.Empty
        return self._heard.popleft()

    def send(self, host, command):
        self.counts["commands"] += 1
        self._after(_LATENCY, lambda: self._deliver(host, command))

    # The hosts.

    def _after(self, seconds, action):
        heapq.heappush(self._timers, (self.now + seconds, next(self._order), action))

    def _join(self, kinds):
        hosts = [Host(f"tcp://x:{next(self._order)}", "x", gpus=list(map(str, range(each.gpus)))) for each in kinds]
        self._heard.append(Joined(hosts))
        for host, kind in zip(hosts, kinds, strict=True):
            self._hosts[host] = kind, self._serve(host, kind)
            self._after(0, lambda host=host: self._resume(host))
            if kind.lost_at < math.inf:
                self._after(kind.lost_at, lambda host=host: self._lose(host))

    def _lose(self, host):
        kind, work = self._hosts.pop(host)
        work.close()
        self._heard.append(Heard(host, messages.Lost("simulated")))
        self._join([FakeHost(kind.slowness, kind.gpus)])

    def _deliver(self, host, command):
        if host in self._hosts:
            kind = self._hosts[host][0]
            kind.inbox.append(command)
            if kind.is_waiting:
                self._resume(host)

    def _resume(self, host):
        if host in self._hosts and (seconds := next(self._hosts[host][1])) is not None:
            self._after(seconds, lambda: self._resume(host))

    def _say(self, host, message):
        """As a Dask worker does, it sends what has gathered and then pauses."""
        kind = self._hosts[host][0]
        if not kind.outbox:
            self._after(max(0, kind.sent_at + self._pause - self.now), lambda: self._publish(host, kind))
        kind.outbox.append(Heard(host, message))

    def _publish(self, host, kind):
        if host in self._hosts:
            self.counts["events"] += 1
            self._heard += kind.outbox
            kind.outbox, kind.sent_at = [], self.now

    def _receive(self, kind):
        while not kind.inbox:
            kind.is_waiting = True
            yield None
        kind.is_waiting = False
        return kind.inbox.popleft()

    def _serve(self, host, kind):
        """Yields the seconds that a step takes, or None to wait for a command."""
        self._say(host, messages.Ready())
        while True:
            if isinstance(command := (yield from self._receive(kind)), messages.RunShare):
                self.counts["shares"] += 1
                yield from self._run_share(host, kind, command.job.round, self.counts["shares"])
                self._say(host, messages.Finished())

    def _run_share(self, host, kind, round, share):
        began, status = self.now, 0
        yield self._start_up * kind.slowness
        self._say(host, messages.Collected("digest"))
        while isinstance(answer := (yield from self._receive(kind)), messages.SendListing):
            self._say(host, messages.Listing("digest", self._listing, "load", 0))
        positions = answer.positions if isinstance(answer, messages.Take) else []
        recorded = [events.Selected([(self._listing[each].id, "") for each in positions])]
        for index, position in enumerate(positions):
            if kind.inbox:  # `Recall` or `Stop`
                break
            start, seconds = self.now, self._cases[position].seconds * kind.slowness
            self._say(host, messages.Recorded([*recorded, events.Began(index, "main", 1, start - began)]))
            if self._cases[position].kills_host:
                self._after(seconds / 2, lambda: self._lose(host))
            reported = False
            try:
                yield seconds
                reported = True
            finally:
                self.executions.append(Execution(position, round, host, share, start, self.now, reported))
            verdict = "failed" if self._cases[position].fails else "passed"
            status |= verdict == "failed"
            attempt = Attempt(verdict=verdict, start=start - began, duration=seconds, call_duration=seconds)
            recorded = [events.Attempted(index, attempt)]
        step = Step(runner="unittest", round=round, runner_status=status)
        self._say(host, messages.Recorded([*recorded, events.StepEnded(step)]))
