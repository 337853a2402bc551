"""The thread that notices a dead or unhealthy server and replaces it. Only `health` or `restarts` starts one."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from proctor.testing._clock import now, pause
from proctor.testing._journal import emit
from proctor.testing._lifecycle import Lifecycle
from proctor.testing._probe import ProbeCall, show_error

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
    def __init__(self, life: Lifecycle, health: Health | None) -> None:
        self._life, self._health = life, health
        self._cancelled, self._wake = threading.Event(), threading.Event()
        self._wanted_since = now()  # a good answer to a probe begun after this is wanted without delay
        self._healthy_at = 0.0  # when the latest probe that passed was begun
        self._failing = False
        self._has_answered = False
        self._probed = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"proctor-watchdog-{life.spec.name}", daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        self._cancelled.set()
        self._wake.set()
        self._thread.join()

    def await_first_probe(self) -> None:
        """So that a probe which cannot work is an error at the start, however short the test."""
        if self._health:
            self._probed.wait(_FIRST_PROBE_PATIENCE)

    def settle(self, *, fresh: bool) -> None:
        """Wait until the server is up and healthy, or beyond help. `fresh` insists on a probe begun after this call."""
        since = now() if self._health and (fresh or self._failing) else 0.0
        self._wanted_since = max(self._wanted_since, since)
        self._wake.set()
        delay = 0.0002
        while self._thread.is_alive() and not (self._life.state == "up" and self._healthy_at >= since):
            pause(delay := min(delay * 1.5, 0.01))

    def _run(self) -> None:
        life = self._life
        try:
            while not self._cancelled.is_set():
                if life.state == "up":
                    self._watch()
                    continue
                life.take_down()
                if life.state != "restarting":
                    return
                self._restart()
        except BaseException as error:  # a ready probe that raises, or a program that has gone
            life.fail(f"could not be restarted: {show_error(error).splitlines()[0]}", final=True)
            life.take_down()
        finally:
            self._probed.set()

    def _restart(self) -> None:
        life = self._life
        life.restarts_used += 1
        if not self._cancelled.wait(delay := backoff(life.restarts_used)):
            emit("restart", name=life.spec.name, number=life.restarts_used, backoff=delay, reason=life.faults[-1].text)
            life.bring_up(self._cancelled)

    def _watch(self) -> None:
        """Return when the server is no longer up."""
        life, health = self._life, self._health
        call: ProbeCall | None = None
        looked = now()
        due, unwell_for, complaint = looked + (health.interval if health else 0), 0.0, ""
        self._failing = False
        while life.state == "up" and not self._cancelled.is_set():
            wanted = self._wanted_since > self._healthy_at and not self._failing
            if health and call is None and (wanted or now() >= due):
                call = ProbeCall(health.probe, self._wake)
            self._wake.wait(min(_TICK, max(0, due - now())) if health and call is None else _TICK)
            self._wake.clear()
            life.notice_death()
            if health is None or life.state != "up":
                continue
            if call or self._failing:
                unwell_for += min(now() - looked, _LONGEST_TICK)
            looked = now()
            if call and call.done:
                # Unless the server is out of reach, a probe that has only ever raised is itself at fault.
                if not self._has_answered and call.error is not None and not isinstance(call.error, OSError):
                    return life.fail(f"has a health probe that raised {show_error(call.error)}", final=True)
                self._has_answered = self._has_answered or call.error is None
                self._failing = not call.passed
                self._probed.set()
                if call.passed:
                    self._healthy_at, unwell_for = call.started, 0.0
                complaint = f"raised {show_error(call.error)}" if call.error else "failed"
                call, due = None, looked + (min(health.interval, _TICK) if self._failing else health.interval)
            if unwell_for >= health.limit:
                life.notice_death(certain=True)
                if life.state == "up":
                    how = complaint if self._failing else "did not answer"
                    text = f"stayed unhealthy for {health.limit:g}s: {health.name} {how}"
                    emit("unhealthy", name=life.spec.name, pid=life.server.pid, detail=text)
                    life.fail(text)
