"""A service's states, and the record of what went wrong with it.

    stopped -> starting -> up -> failed, or -> restarting -> up

One thread at a time moves a service along: the test's, or the watchdog's while there is one. Any thread may notice a
death.
"""

import contextvars
import os
import threading
from collections.abc import Callable, Coroutine, Mapping
from typing import Literal, NamedTuple

from proctor.testing._directories import PrivateDirectories
from proctor.testing._errors import ServiceError, encodable, quoted, show_error
from proctor.testing._service.server import Death, Log, Server
from proctor.testing._supervisor import emit, now

State = Literal["stopped", "starting", "up", "restarting", "failed"]

TAIL_LINES = 50
_READY_POLL = 0.01
_FAULTS_SHOWN = 10


class Spec(NamedTuple):
    name: str
    argv: list[str]
    env: Mapping[str, str]
    cwd: str | None
    private: list[str]
    ready: Callable[[], object]
    ready_name: str
    start_timeout: float
    restarts: int
    grace: float


class Fault:
    def __init__(self, text: str, severity: Literal["remark", "warning", "failure"]) -> None:
        self.text, self.severity, self.at = text, severity, now()
        self.reported = False  # the test has heard of it, by an exception or a report, or has dealt with it


class ProbeCall:
    """Calls a probe in a thread, so that one which hangs on a stuck server holds up nobody."""

    def __init__(self, probe: Callable[[], object], finished: threading.Event | None = None) -> None:
        self.started = now()
        self.done = False
        self.passed = False
        self.error: BaseException | None = None
        self.finished = finished or threading.Event()
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(self._call, probe), name="proctor-probe", daemon=True).start()

    def _call(self, probe: Callable[[], object]) -> None:
        try:
            answer = probe()
            if isinstance(answer, Coroutine):  # which would count as true if it were left unawaited
                import asyncio

                answer = asyncio.run(answer)
            self.passed = bool(answer)
        except BaseException as error:
            self.error = error
        self.done = True
        self.finished.set()


class Lifecycle:
    def __init__(self, spec: Spec, log: Log) -> None:
        self.spec, self.log = spec, log
        self.server: Server | None = None  # the latest
        self.state: State = "stopped"
        self.faults: list[Fault] = []
        self.starts = 0
        self.restarts_used = 0
        self._changing = threading.Lock()
        self._directories = PrivateDirectories(())
        self._up_since: float | None = None
        self._fault: Fault | None = None  # the latest server's

    @property
    def pid(self) -> int:
        return self.server.pid if self.server else 0

    def death(self, *, certain: bool = False) -> Death | None:
        return self.server.death(certain=certain) if self.server else None

    def start(self, cancelled: threading.Event) -> bool:
        """Start a server and wait until it is ready. False if it died or took too long; the fault is recorded."""
        if self.state != "restarting":
            self.state = "starting"
        self._emit_down()
        self._fault = None
        self.log.begin("restarting" if self.starts else None)
        self._directories = PrivateDirectories(self.spec.private)
        env = self._directories.added_to(self.spec.env) or {}
        self.server = Server(self.spec.argv, env, self.spec.cwd, self.log.path, self.spec.grace)
        self.starts += 1
        self._up_since = now()
        emit("service-up", name=self.spec.name, pid=self.pid, log=self.log.path)
        if self.await_ready(self._up_since + self.spec.start_timeout, cancelled):
            self.state = "up"
            return True
        if death := self.death():
            self._emit_death(death)
            self.fail(f"{death.text} before it was ready")
        elif not cancelled.is_set():
            self.fail(self.not_ready(self.spec.start_timeout))
        return False

    def await_ready(self, deadline: float, cancelled: threading.Event) -> bool:
        call = None
        while not cancelled.is_set():
            call = call or ProbeCall(self.spec.ready)
            # Even at the deadline a probe gets a moment to answer, or a paused test would blame the server.
            done = call.finished.wait(_READY_POLL if now() < deadline else 1)
            if self.death(certain=done and (call.passed or call.error is not None)):
                break
            if done and call.error is not None:
                if not isinstance(call.error, Exception):  # pytest.skip(), for one
                    raise call.error
                raise self.error(f"has a ready probe that raised {show_error(call.error)}") from call.error
            if done and call.passed:
                return True
            if now() >= deadline and (call.started >= deadline or now() >= deadline + 1):
                break
            if done:
                call = None
                cancelled.wait(_READY_POLL)
        return False

    def not_ready(self, seconds: float) -> str:
        return f"was not ready after {seconds:g}s, by {self.spec.ready_name}"

    def stop(self) -> None:
        try:
            if self.server:
                self.server.stop()
        finally:
            self._directories.release(replace=self._fault is not None and self._fault.severity != "remark")

    def close(self) -> None:
        self.state = "stopped"
        try:
            self.stop()
        finally:
            self._emit_down()

    def notice_death(self, *, certain: bool = False) -> None:
        starts = self.starts
        if self.state == "up" and (death := self.death(certain=certain)):
            with self._changing:
                if self.state == "up" and self.starts == starts:
                    self._emit_death(death)
                    self._record(Fault(death.text, "remark" if death.clean else "warning"))

    def fail(self, text: str, *, final: bool = False) -> None:
        with self._changing:
            self._record(Fault(text, "failure"), final)

    def unreported(self) -> list[Fault]:
        return [fault for fault in self.faults if not fault.reported]

    def mark_reported(self) -> None:
        for fault in self.faults:
            fault.reported = True

    def error(self, text: str, context: str = "") -> ServiceError:
        return ServiceError(encodable(f"service {self.spec.name} {text}{context}\n{self.describe(but=text)}"))

    def describe(self, but: str = "") -> str:
        """The faults and the log's tail, for a report."""
        faults = [fault for fault in self.faults[-_FAULTS_SHOWN:] if fault.text != but]
        lines = [f"{now() - fault.at:.1f}s ago {self.spec.name} {fault.text}" for fault in faults]
        if self.spec.restarts and self.restarts_used:
            lines.append(f"restarts used: {self.restarts_used} of {self.spec.restarts}")
        tail = self.log.tail(TAIL_LINES)
        lines.append(f"the end of {self.log.path}:\n{quoted(tail)}" if tail else f"{self.log.path} is empty")
        return encodable("\n".join(lines))

    def _record(self, fault: Fault, final: bool = False) -> None:
        self.faults.append(fault)
        self._fault = fault
        again = self.state != "starting" and not final and self.restarts_used < self.spec.restarts
        self.state = "restarting" if again else "failed"

    def _emit_death(self, death: Death) -> None:
        # An error status at start is the server's own verdict on its arguments, and no crash.
        if death.signal or (self.state == "up" and not death.clean):
            program = encodable(os.path.basename(self.spec.argv[0]))
            emit("child-crash", name=program, signal=death.signal, detail=f"service {self.spec.name} {death.text}")

    def _emit_down(self) -> None:
        """Said late, not at the death: until then proctor shows the log for a test that hangs on the dead server."""
        if self._up_since is not None:
            duration, outcome = now() - self._up_since, self._fault.text if self._fault else "stopped"
            self._up_since = None
            facts = {"name": self.spec.name, "log": self.log.path, "outcome": outcome}
            emit("service-down", pid=self.pid, duration=duration, **facts)
