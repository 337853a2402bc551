"""`--switch-interval`: how long a thread may keep the interpreter while another waits for it.

The interval alone does little on one CPU or a busy machine, where the waiting thread is not woken in time. So at the
shortest interval, each new thread also gives way of its own accord at some of its first calls. Those are points at
which Python may switch in any case, so every interleaving that results could happen without proctor.
"""

from __future__ import annotations

import itertools
import random
import sys
import threading
import time
from types import FrameType

from .base import Context

_WATCHED_CALLS = 20_000  # in each thread; watching slows it down
_EAGER_CALLS = 20  # it gives way at every second of these, and then ever more rarely
_PAUSE = 1e-4  # seconds


def start(microseconds: int, context: Context) -> None:
    sys.setswitchinterval(microseconds / 1e6)
    if microseconds > 1:
        return
    draw, sleep = random.Random().random, time.sleep

    def watch_this_thread(*_: object) -> None:
        calls = itertools.count()

        def give_way(frame: FrameType, event: str, _: object) -> None:
            if event in ("call", "c_return"):
                if (count := next(calls)) > _WATCHED_CALLS:
                    sys.setprofile(None)
                elif draw() * max(count, _EAGER_CALLS) < _EAGER_CALLS / 2:
                    sleep(_PAUSE)

        sys.setprofile(give_way)

    threading.setprofile(watch_this_thread)
