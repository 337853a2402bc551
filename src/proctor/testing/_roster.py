"""The services of this process, and what a test runner owes them at the edges of each test."""

import atexit
import os
import sys
import warnings
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from proctor.testing._errors import CrashWarning, ServiceError
from proctor.testing._lifecycle import Lifecycle
from proctor.testing._scratch import scratch
from proctor.testing._watchdog import Watchdog

_LEFT_SHOWN = 5


class Entry:
    def __init__(self, life: Lifecycle) -> None:
        self.life = life
        self.watchdog: Watchdog | None = None

    def settle(self, *, fresh: bool) -> None:
        self.life.notice_death(certain=fresh)
        if self.watchdog:
            self.watchdog.settle(fresh=fresh)

    def call_off_watchdog(self) -> None:
        watchdog, self.watchdog = self.watchdog, None
        if watchdog:
            watchdog.cancel()

    def close(self) -> None:
        try:
            self.call_off_watchdog()
            self.life.notice_death(certain=True)
        finally:
            self.life.close()
            if self in _running:
                _running.remove(self)
                _left.append(self)

    def verdict(self) -> ServiceError | None:
        """Of the faults that the test has not heard of, warn of the deaths and return the failure."""
        faults = self.life.untold()
        self.life.tell()
        if failures := [fault for fault in faults if fault.weight == "failure"]:
            return self.life.error(failures[0].text)
        for fault in faults:
            if fault.weight == "warning":
                warnings.warn(str(self.life.error(fault.text)), CrashWarning, stacklevel=4)
        return None


class Section(NamedTuple):
    title: str
    text: str


_running: list[Entry] = []
_left: deque[Entry] = deque(maxlen=_LEFT_SHOWN)  # stopped during this test, perhaps by the exception that fails it


def enrol(entry: Entry) -> bool:
    """False if no test runner is there to report on the service."""
    _running.append(entry)
    atexit.unregister(_close_all)
    atexit.register(_close_all)  # last in, so it runs before the scratch directory is removed
    if "pytest" in sys.modules:
        from proctor.testing import _pytest_hooks

        if _pytest_hooks.install():
            return True
    if "unittest" in sys.modules:
        from proctor.testing import _unittest_hooks

        return _unittest_hooks.install()
    return False


def new_log_path() -> str:
    directory = None
    if "pytest" in sys.modules:
        from proctor.testing import _pytest_hooks

        directory = _pytest_hooks.log_directory()
    return os.path.join(directory or scratch(), f"service-{os.urandom(4).hex()}.log")


def before_test() -> None:
    _left.clear()
    for entry in list(_running):
        entry.settle(fresh=False)


def after_body() -> None:
    """Fail a test during which a service turned unhealthy."""
    __tracebackhide__ = True
    _raise_first([entry for entry in _running if any(fault.weight == "failure" for fault in entry.life.untold())])


def after_test() -> None:
    """Look once more, so that the blame for a broken service falls on this test and not on the next."""
    __tracebackhide__ = True
    for entry in (entries := list(_running)):
        entry.settle(fresh=True)
    _raise_first(entries)


def sections(error: BaseException | None) -> Iterator[Section]:
    """What to add to the report of a failure."""
    for entry in [*_left, *_running]:
        life = entry.life
        life.notice_death(certain=True)
        life.tell()
        if not (isinstance(error, ServiceError) and life.log.path in str(error)):
            yield Section(f"service {life.spec.name} (pid {life.server.pid}, {life.state})", life.story())


def _raise_first(entries: list[Entry]) -> None:
    __tracebackhide__ = True
    if errors := [error for entry in entries if (error := entry.verdict())]:
        raise errors[0]


def _close_all() -> None:
    for entry in list(_running):
        entry.close()


def is_running(entry: Entry) -> bool:
    return entry in _running


def _forget() -> None:
    _running.clear()
    _left.clear()


os.register_at_fork(after_in_child=_forget)  # the services stay the parent's
