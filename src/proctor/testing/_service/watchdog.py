"""The thread that notices a dead or unhealthy server and replaces it. Only `health` or `restarts` starts one."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from proctor.testing._errors import show_error
from proctor.testing._service.lifecycle import Lifecycle, ProbeCall
from proctor.testing._supervisor import emit, now, pause

_TICK = 0.1
_LONGEST_TICK = 0.5  # time in which this thread could not run, as in a suspended test, is not held against the server
_FIRST_PROBE_PATIENCE = 1.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 8.0


class Health(NamedTuple):
    probe: Callable[[], object]
    name: str
    interval: float
    limit: float  # seconds without a good answer that make a server unhealthy


def backoff(restart: int) -> float:
    """Seconds before the first restart, the second, and so on."""
    return min(_LONGEST_BACKOFF, _FIRST_BACKOFF * 2.0 ** min(restart - 1, 16))


class Watchdog:
    def __init__(self, lifecycle: Lifecycle, health: Health | None) -> None:
        self._lifecycle, self._health = lifecycle, health
        self._cancelled, self._wake = threading.Event(), threading.Event()
        self._wanted_since = now()  # a good answer to a probe begun after this is wanted without delay
        self._healthy_at = 0.0  # when the latest probe that passed was begun
        self._failing = False
        self._has_answered = False
        self._probed = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"proctor-watchdog-{lifecycle.spec.name}", daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        self._cancelled.set()
        self._wake.set()
        self._thread.join()

    def await_first_probe(self) -> None:
        """So that a probe which cannot work is an error at the start, however short the test."""
        if self._health:
            self._probed.wait(_FIRST_PROBE_PATIENCE)

    def await_health(self, *, fresh: bool) -> None:
        """Wait until the server is up and healthy, or beyond help. `fresh` insists on a probe begun after this call."""
        since = now() if self._health and (fresh or self._failing) else 0.0
        self._wanted_since = max(self._wanted_since, since)
        self._wake.set()
        delay = 0.0002
        while self._thread.is_alive() and not (self._lifecycle.state == "up" and self._healthy_at >= since):
            pause(delay := min(delay * 1.5, 0.01))

    def _run(self) -> None:
        lifecycle = self._lifecycle
        try:
            while not self._cancelled.is_set():
                if lifecycle.state == "up":
                    self._watch()
                    continue
                lifecycle.stop()
                if lifecycle.state != "restarting":
                    return
                self._restart()
        except BaseException as error:  # a ready probe that raises, or a program that has gone
            lifecycle.fail(f"could not be restarted: {show_error(error).splitlines()[0]}", final=True)
            lifecycle.stop()
        finally:
            self._probed.set()

    def _restart(self) -> None:
        lifecycle = self._lifecycle
        lifecycle.restarts_used += 1
        if not self._cancelled.wait(delay := backoff(lifecycle.restarts_used)):
            emit(
                "restart",
                name=lifecycle.spec.name,
                number=lifecycle.restarts_used,
                backoff=delay,
                reason=lifecycle.faults[-1].text,
            )
            lifecycle.start(self._cancelled)

    def _watch(self) -> None:
        """Return when the server is no longer up."""
        lifecycle, health = self._lifecycle, self._health
        call: ProbeCall | None = None
        looked = now()
        due, unhealthy_for, complaint = looked + (health.interval if health else 0), 0.0, ""
        self._failing = False
        while lifecycle.state == "up" and not self._cancelled.is_set():
            wanted = self._wanted_since > self._healthy_at and not self._failing
            if health and call is None and (wanted or now() >= due):
                call = ProbeCall(health.probe, self._wake)
            self._wake.wait(min(_TICK, max(0, due - now())) if health and call is None else _TICK)
            self._wake.clear()
            lifecycle.notice_death()
            if health is None or lifecycle.state != "up":
                continue
            if call or self._failing:
                unhealthy_for += min(now() - looked, _LONGEST_TICK)
            looked = now()
            if call and call.done:
                # Unless the server is out of reach, a probe that has only ever raised is itself at fault.
                if not self._has_answered and call.error is not None and not isinstance(call.error, OSError):
                    return lifecycle.fail(f"has a health probe that raised {show_error(call.error)}", final=True)
                self._has_answered = self._has_answered or call.error is None
                self._failing = not call.passed
                self._probed.set()
                if call.passed:
                    self._healthy_at, unhealthy_for = call.started, 0.0
                complaint = f"raised {show_error(call.error)}" if call.error else "failed"
                call, due = None, looked + (min(health.interval, _TICK) if self._failing else health.interval)
            if unhealthy_for >= health.limit:
                lifecycle.notice_death(certain=True)
                if lifecycle.state == "up":
                    how = complaint if self._failing else "did not answer"
                    text = f"stayed unhealthy for {health.limit:g}s: {health.name} {how}"
                    emit("unhealthy", name=lifecycle.spec.name, pid=lifecycle.pid, detail=text)
                    lifecycle.fail(text)
