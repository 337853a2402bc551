"""Time that keeps passing in a test which freezes or mocks it."""

import threading
from time import CLOCK_MONOTONIC, clock_gettime


def now() -> float:
    return clock_gettime(CLOCK_MONOTONIC)  # freezegun replaces every reference to time.monotonic


def pause(seconds: float) -> None:
    threading.Event().wait(seconds)  # tests mock time.sleep; this yields under gevent just as well
