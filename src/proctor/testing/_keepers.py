"""Keepers that belong to the test's own process. Each ends its tree, and runs its cleanups, when that process dies."""

import threading

from proctor._os import inside, keepers, sockets, unusable
from proctor._os.keepers import Keeper, KeeperEvent
from proctor.testing._supervisor import now, pause

_open: set[Keeper] = set()
_starting = threading.Lock()  # or one keeper might inherit another's end of its line


def start_keeper() -> Keeper:
    if reason := unusable():
        raise RuntimeError(reason)
    with _starting:
        _open.add(keeper := Keeper(may_adopt=False))
    return keeper


def next_events(keeper: Keeper, seconds: float) -> list[KeeperEvent]:
    """Empty if none comes in time."""
    limit = now() + seconds
    while not (events := keeper.read()) and not keeper.lost and now() < limit:
        sockets.wait([keeper.fileno()], [], 0.02)
        pause(0)  # for gevent
    return events


def dismiss(keeper: Keeper, seconds: float) -> None:
    """Returns when the keeper and its tree are gone. If the keeper fails to see to that in time, both are killed."""
    _open.discard(keeper)
    keeper.dismiss()
    limit, delay = now() + seconds, 0.0002
    try:
        while not keeper.is_gone() and now() < limit:
            pause(delay := min(delay * 1.3, 0.02))
    finally:
        for delay in keepers.kill_what_is_left(keeper):
            pause(delay)


def _after_fork() -> None:
    global _starting
    _starting = threading.Lock()
    while _open:
        _open.pop().disown()


inside.after_fork(_after_fork)
