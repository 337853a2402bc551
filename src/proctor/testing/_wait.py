"""`wait_until` and its async twin: polling that says what it last saw."""

import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar, overload

from proctor.testing import _arguments
from proctor.testing._errors import WaitTimeout, clip, encodable, show_error, show_probe
from proctor.testing._service import registry
from proctor.testing._service.service import Service
from proctor.testing._supervisor import now, pause

T = TypeVar("T")

_SERVICE_POLL = 0.02
_LAST_ANSWER_PATIENCE = 1.0  # past the limit, for an async probe that is under way


def wait_until(
    probe: Callable[[], T],
    done: Callable[[T], object] = bool,
    *,
    timeout: float,
    interval: float = 0.2,
    what: str = "",
    service: Service | None = None,
) -> T:
    """Call `probe` every `interval` seconds, and return the first value that `done` accepts.

    After `timeout` seconds, raise `WaitTimeout` with the last value. If `service` dies or turns unhealthy, raise
    `ServiceError` at once. An exception from `probe` or `done` ends the wait too.
    """
    __tracebackhide__ = True
    wait = _Wait(probe, done, timeout, interval, what, service)
    while True:
        try:
            value = _refuse_awaitable(probe(), "probe")
        except Exception as error:
            wait.check_service(cause=error)
            raise
        if wait.accepts(value):
            return value
        while delay := wait.next_delay():
            pause(delay)


@overload
async def wait_until_async(
    probe: Callable[[], Awaitable[T]],
    done: Callable[[T], object] = bool,
    *,
    timeout: float,
    interval: float = 0.2,
    what: str = "",
    service: Service | None = None,
) -> T: ...


@overload
async def wait_until_async(
    probe: Callable[[], T],
    done: Callable[[T], object] = bool,
    *,
    timeout: float,
    interval: float = 0.2,
    what: str = "",
    service: Service | None = None,
) -> T: ...


async def wait_until_async(
    probe: Callable[[], Any],
    done: Callable[[Any], object] = bool,
    *,
    timeout: float,
    interval: float = 0.2,
    what: str = "",
    service: Service | None = None,
) -> Any:
    """`wait_until` for asyncio and trio. `probe` may be async, and is then cancelled if it outlasts the wait."""
    __tracebackhide__ = True
    import asyncio

    try:
        asyncio.get_running_loop()
        sleep, answer_of = asyncio.sleep, _answer_under_asyncio
    except RuntimeError:
        sleep, answer_of = sys.modules["trio"].sleep, _answer_under_trio
    wait = _Wait(probe, done, timeout, interval, what, service)
    while True:
        try:
            value = probe()
            if isinstance(value, Awaitable):
                value = await answer_of(value, wait.is_over)
        except Exception as error:
            wait.check_service(cause=error)
            raise
        if value is _NO_ANSWER:
            wait.check_service()
            raise wait.timed_out(hung=True)
        if wait.accepts(value):
            return value
        await sleep(0)
        while delay := wait.next_delay():
            await sleep(delay)


_NO_ANSWER = object()


async def _answer_under_asyncio(pending: Awaitable[object], is_over: Callable[[], bool]) -> object:
    import asyncio

    task = asyncio.ensure_future(pending)
    try:
        while not (await asyncio.wait([task], timeout=_SERVICE_POLL))[0]:
            if is_over():
                return _NO_ANSWER
        return task.result()
    finally:
        if task.cancel():
            await asyncio.wait([task], timeout=_LAST_ANSWER_PATIENCE)


async def _answer_under_trio(pending: Awaitable[object], is_over: Callable[[], bool]) -> object:
    trio = sys.modules["trio"]
    answer, failure = _NO_ANSWER, None

    async def cancel_when_over() -> None:
        await trio.sleep(_SERVICE_POLL)
        while not is_over():
            await trio.sleep(_SERVICE_POLL)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(cancel_when_over)
        try:
            answer = await pending
        except Exception as error:  # raised outside, or the nursery would wrap it in a group
            failure = error
        nursery.cancel_scope.cancel()
    if failure:
        raise failure
    return answer


class _Wait:
    """The clock and the counts of one wait."""

    def __init__(
        self,
        probe: object,
        done: Callable[[Any], object],
        timeout: float,
        interval: float,
        what: str,
        service: Service | None,
    ) -> None:
        _arguments.check_callable("probe", probe)
        _arguments.check_callable("done", done)
        _arguments.check_seconds("timeout", timeout, zero=True)
        _arguments.check_seconds("interval", interval, zero=True)
        if service is not None and not isinstance(service, Service):
            raise TypeError(f"service must be a Service, not {service!r}")
        self._done, self._interval = done, interval
        self._what = what or show_probe(probe).replace("<lambda>", "a condition")
        self._lifecycle = service._lifecycle if service else None
        # A forked copy must not take the keeper's messages from the process that owns the service.
        self._owned = bool(service and service._running and registry.is_running(service._running))
        self._old_faults = [fault for fault in self._lifecycle.faults if fault.reported] if self._lifecycle else []
        self._started = self._next_poll = now()
        self._deadline = self._started + timeout
        self._polls = 0
        self._last: object = None

    def accepts(self, value: object) -> bool:
        """Raises if this was the last chance."""
        __tracebackhide__ = True
        self._polls, self._last = self._polls + 1, value
        if _refuse_awaitable(self._done(value), "done"):
            return True
        if now() >= self._deadline:
            self.check_service()
            raise self.timed_out()
        self._next_poll = min(now() + self._interval, self._deadline)
        return False

    def next_delay(self) -> float:
        """Seconds to sleep before asking again; 0 when the next poll is due."""
        __tracebackhide__ = True
        self.check_service()
        return max(0, min(self._next_poll - now(), _SERVICE_POLL if self._lifecycle else 3600))

    def is_over(self) -> bool:
        return self._trouble(certain=False) is not None or now() >= self._deadline + _LAST_ANSWER_PATIENCE

    def check_service(self, cause: Exception | None = None) -> None:
        """A probe's error is often the first sign of a death, which is then the better explanation."""
        __tracebackhide__ = True
        if self._lifecycle and (trouble := self._trouble(certain=cause is not None)):
            self._lifecycle.mark_reported()
            seen = f"; the last value was {_show(self._last)}" if self._polls else ""
            raise self._lifecycle.error(trouble, f", while waiting for {self._what}{seen}") from cause

    def timed_out(self, *, hung: bool = False) -> WaitTimeout:
        elapsed = now() - self._started
        text = f"gave up waiting for {self._what} after {elapsed:.1f}s and {self._polls} poll{'s' * (self._polls != 1)}"
        text += "; the probe did not return" if hung else ""
        text += f"; the last value was {_show(self._last)}" if self._polls else ""
        return WaitTimeout(encodable(text), elapsed, self._polls, self._last)

    def _trouble(self, *, certain: bool) -> str | None:
        if (lifecycle := self._lifecycle) is None:
            return None
        if self._owned:
            lifecycle.notice_death(certain=certain)
        if new := [fault for fault in lifecycle.faults if fault not in self._old_faults]:
            return new[0].text
        if lifecycle.state == "failed":
            return lifecycle.faults[-1].text
        return "was stopped" if lifecycle.state == "stopped" else None


def _refuse_awaitable(value: T, source: str) -> T:
    """An awaitable is always true, so the wait would end without anything having been looked at."""
    if isinstance(value, Coroutine):
        value.close()
    if isinstance(value, Awaitable):
        advice = "use `await wait_until_async(...)`" if source == "probe" else "it must be a plain function"
        raise TypeError(f"{source} returned an awaitable; {advice}")
    return value


def _show(value: object) -> str:
    try:
        return clip(repr(value), 2000)
    except Exception as error:
        return f"a {type(value).__name__} whose repr raised {show_error(error)}"
