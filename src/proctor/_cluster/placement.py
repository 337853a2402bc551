"""Decides which round an idle host works on, and which tests it gets. It sends nothing and records nothing."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from proctor._cluster.backlog import Needs, Pace, share_cost
from proctor._cluster.hosts import Host
from proctor._cluster.round import Round, Share

_LOOK_EVERY = 0.5  # seconds between looks for shares that hold up the end
_START_UPS_WORTH_RECALLING = 2  # a recall costs one
_LEAST_START_UP = 0.5  # seconds; a recall that could save less is not worth its messages


class Placement:
    """With as many rounds as hosts, each round runs whole on one. With fewer, the hosts of a round divide it."""

    def __init__(self, rounds: int | None) -> None:
        self._rounds = rounds
        self._hosts: set[Host] = set()
        self._most_gpus = 0
        self._next_look = 0.0
        self._start_ups: dict[Host, float] = {}  # seconds from the start of its last share to that one's first test
        self._paces: dict[Host, Pace] = defaultdict(Pace)
        self._overall = Pace()
        self._holders = 0  # shares that have tests
        self._locks: Counter[str] = Counter()
        self._is_exclusive = False  # a share holds tests that are marked `alone`
        self.hosts_a_round = 1

    def set_hosts(self, hosts: set[Host]) -> None:
        self._hosts = hosts
        self.hosts_a_round = max(1, len(hosts) // self._rounds) if self._rounds else 1
        self._most_gpus = max((len(host.gpus) for host in hosts), default=0)

    def round_short_of_hosts(self, host: Host, rounds: Sequence[Round]) -> Round | None:
        short = (each for each in rounds if len(each.shares) < self.hosts_a_round)
        return next((each for each in short if self._has_work(each, host)), None)

    def round_to_help(self, host: Host, rounds: Sequence[Round]) -> Round | None:
        return next((each for each in rounds if each.has_selection and self._has_work(each, host)), None)

    def _has_work(self, round: Round, host: Host) -> bool:
        """More than the hosts that are collecting for it will need."""
        if round.is_halted or self._is_exclusive:
            return False
        if not round.has_selection:
            return True
        fitting = round.backlog.count(self._fits(host))
        return fitting > len(round.shares) or fitting > sum(share.units is None for share in round.shares)

    def _fits(self, host: Host) -> Callable[[Needs], bool]:
        # A test that wants more GPUs than any host has goes to the best one, whose supervisor says what is lacking.
        gpus = math.inf if len(host.gpus) >= self._most_gpus else len(host.gpus)

        def fits(needs: Needs) -> bool:
            is_held_up = self._is_exclusive or (needs.alone and self._holders) or any(map(self._locks.get, needs.locks))
            return needs.gpus <= gpus and not is_held_up

        return fits

    def give_tests(self, share: Share) -> list[int]:
        round, host = share.round, share.host
        hosts, start_up = max(self.hosts_a_round, len(round.shares)), self._start_ups.get(host, 0.0)
        cost = share_cost(round.unfinished_cost, round.backlog.cost, hosts, self._paces[host], self._overall, start_up)
        is_whole_round = hosts == 1 and self._rounds != 1  # a single round is divided even so: more hosts may come
        positions = round.give(share, math.inf if is_whole_round else cost, self._fits(host))
        self._hold(share, 1)
        return positions

    def too_slow(self, rounds: Sequence[Round], idle: Collection[Host], now: float) -> Iterator[Share]:
        """While hosts are idle: the shares whose remaining tests would end sooner if they were divided anew."""
        if not idle or self.hosts_a_round == 1 or now < self._next_look or self._hosts.isdisjoint(idle):
            return
        self._next_look, gpus = now + _LOOK_EVERY, max(len(host.gpus) for host in idle if host in self._hosts)
        for round in rounds:
            if round.backlog or round.has_retries:  # a recall would cancel the retries
                continue
            seconds_left = {share: _seconds_left(share) for share in round.shares}
            if_divided = sum(seconds_left.values()) / max(self.hosts_a_round, len(round.shares))
            yield from (
                each for each, left in seconds_left.items() if _is_worth_recalling(each, left - if_divided, gpus)
            )

    def release(self, share: Share, finished_at: float | None) -> None:
        """`finished_at` is None for a share that did not run to its end."""
        self._hold(share, -1)
        if share.done and share.first_call_at is not None and finished_at is not None:
            self._start_ups[share.host] = share.first_call_at - share.source.start
            for pace in (self._paces[share.host], self._overall):
                pace.add(share.done_cost, finished_at - share.first_call_at)

    def _hold(self, share: Share, change: int) -> None:
        if share.units:
            self._holders += change
            self._locks.update({lock: change for needs in share.needs for lock in needs.locks})
            self._is_exclusive = change > 0 and any(needs.alone for needs in share.needs)


def _seconds_left(share: Share) -> float:
    """By the host's own times: news from a large cluster is late, and would make every share look slow."""
    if share.first_call_at is None or not share.done:
        return 0.0
    return (share.last_end_at - share.first_call_at) * (share.cost - share.done_cost) / share.done_cost


def _is_worth_recalling(share: Share, gain: float, gpus: int) -> bool:
    """`gain` is how much sooner it would end if all were divided evenly; `gpus` is an idle host's most."""
    if share.is_recalled or share.first_call_at is None or not share.units:
        return False
    has_groups = len(share.units) < len(share.source.tests)
    if has_groups or any(needs.locks or needs.alone or needs.gpus > gpus for needs in share.needs):
        return False
    start_up = max(share.first_call_at - share.source.start, _LEAST_START_UP)
    waiting = len(share.units) - share.done - len(share.source.running)
    return waiting > 1 and gain > _START_UPS_WORTH_RECALLING * start_up
