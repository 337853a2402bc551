"""The services of this process, and what a test runner owes them at the edges of each test."""

import atexit
import warnings
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from proctor._os.inside import after_fork
from proctor.testing._errors import CrashWarning, ServiceError
from proctor.testing._service.lifecycle import Lifecycle
from proctor.testing._service.watchdog import Watchdog

_STOPPED_SHOWN = 5


class RunningService:
    def __init__(self, lifecycle: Lifecycle) -> None:
        self.lifecycle = lifecycle
        self.watchdog: Watchdog | None = None

    def await_health(self, *, fresh: bool) -> None:
        self.lifecycle.notice_death(certain=fresh)
        if self.watchdog:
            self.watchdog.await_health(fresh=fresh)

    def stop_watchdog(self) -> None:
        watchdog, self.watchdog = self.watchdog, None
        if watchdog:
            watchdog.cancel()

    def close(self) -> None:
        try:
            self.stop_watchdog()
            self.lifecycle.notice_death(certain=True)
        finally:
            self.lifecycle.close()
            if self in _running:
                _running.remove(self)
                _stopped.append(self)

    def take_error(self) -> ServiceError | None:
        """Of the faults that the test has not heard of, warn of the deaths and return the failure."""
        faults = self.lifecycle.unreported()
        self.lifecycle.mark_reported()
        if failures := [fault for fault in faults if fault.severity == "failure"]:
            return self.lifecycle.error(failures[0].text)
        for fault in faults:
            if fault.severity == "warning":
                warnings.warn(str(self.lifecycle.error(fault.text)), CrashWarning, stacklevel=4)
        return None


class Section(NamedTuple):
    title: str
    text: str


_running: list[RunningService] = []
_stopped: deque[RunningService] = deque(
    maxlen=_STOPPED_SHOWN
)  # stopped during this test, perhaps by the exception that fails it


def register(running: RunningService) -> None:
    _running.append(running)
    atexit.unregister(_close_all)
    atexit.register(_close_all)  # last in, so it runs before the scratch directory is removed


def before_test() -> None:
    _stopped.clear()
    for running in list(_running):
        running.await_health(fresh=False)


def after_body() -> None:
    """Fail a test during which a service turned unhealthy."""
    __tracebackhide__ = True
    _raise_first(
        [
            running
            for running in _running
            if any(fault.severity == "failure" for fault in running.lifecycle.unreported())
        ]
    )


def after_test() -> None:
    """Look once more, so that the blame for a broken service falls on this test and not on the next."""
    __tracebackhide__ = True
    for running in (services := list(_running)):
        running.await_health(fresh=True)
    _raise_first(services)


def sections(error: BaseException | None) -> Iterator[Section]:
    """What to add to the report of a failure."""
    for running in [*_stopped, *_running]:
        lifecycle = running.lifecycle
        lifecycle.notice_death(certain=True)
        lifecycle.mark_reported()
        if not (isinstance(error, ServiceError) and lifecycle.log.path in str(error)):
            yield Section(
                f"service {lifecycle.spec.name} (pid {lifecycle.pid}, {lifecycle.state})", lifecycle.describe()
            )


def _raise_first(services: list[RunningService]) -> None:
    __tracebackhide__ = True
    if errors := [error for running in services if (error := running.take_error())]:
        raise errors[0]


def _close_all() -> None:
    for running in list(_running):
        running.close()


def is_running(running: RunningService) -> bool:
    return running in _running


def _forget() -> None:
    _running.clear()
    _stopped.clear()


after_fork(_forget)  # the services stay the parent's
