"""Decides which round an idle host works on, and which tests it gets. It sends nothing and records nothing."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence

from proctor._cluster.backlog import Needs, Pace, share_cost
from proctor._cluster.hosts import Host
from proctor._cluster.round import Round, Share


class Placement:
    """With as many rounds as hosts, each round runs whole on one. With fewer, the hosts of a round divide it."""

    def __init__(self, rounds: int | None) -> None:
        self._rounds = rounds
        self._most_gpus = 0
        self._paces: dict[Host, Pace] = defaultdict(Pace)
        self._overall = Pace()
        self._holders = 0  # shares that have tests
        self._locks: Counter[str] = Counter()
        self._is_exclusive = False  # a share holds tests that are marked `alone`
        self.hosts_a_round = 1

    def set_hosts(self, hosts: Collection[Host]) -> None:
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

    def give_tests(self, share: Share, now: float) -> list[int]:
        round, pace, start_up = share.round, self._paces[share.host], now - share.source.start
        hosts = max(self.hosts_a_round, len(round.shares))
        cost = share_cost(round.unfinished_cost, round.backlog.cost, hosts, pace, self._overall, start_up)
        positions = round.give(share, cost, self._fits(share.host))
        share.taken_at = now
        self._hold(share, 1)
        return positions

    def release(self, share: Share, finished_at: float | None) -> None:
        """`finished_at` is None for a share that did not run to its end."""
        self._hold(share, -1)
        if share.units and finished_at is not None:
            for pace in (self._paces[share.host], self._overall):
                pace.add(sum(unit.cost for unit in share.units), finished_at - share.taken_at)

    def _hold(self, share: Share, change: int) -> None:
        if share.units:
            self._holders += change
            self._locks.update({lock: change for needs in share.needs for lock in needs.locks})
            self._is_exclusive = change > 0 and any(needs.alone for needs in share.needs)
