"""A service's states, and the record of what went wrong with it.

    stopped -> starting -> up -> failed, or -> restarting -> up

One thread at a time moves a service along: the test's, or the watchdog's while there is one. Any thread may notice a
death.
"""

import os
import threading
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from proctor.testing._clock import now
from proctor.testing._errors import ServiceError
from proctor.testing._journal import emit
from proctor.testing._log import Log
from proctor.testing._private import Lease
from proctor.testing._probe import ProbeCall, show_error
from proctor.testing._server import Death, Server
from proctor.testing._text import encodable, quoted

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
    def __init__(self, text: str, weight: Literal["remark", "warning", "failure"]) -> None:
        self.text, self.weight, self.at = text, weight, now()
        self.told = False  # the test has heard of it, by an exception or a report, or has dealt with it


class Lifecycle:
    def __init__(self, spec: Spec, log: Log) -> None:
        self.spec, self.log = spec, log
        self.server = Server(log.path, spec.grace)
        self.state: State = "stopped"
        self.faults: list[Fault] = []
        self.starts = 0
        self.restarts_used = 0
        self._changing = threading.Lock()
        self._lease: Lease | None = None
        self._up_since: float | None = None
        self._fault: Fault | None = None  # the latest server's

    def bring_up(self, cancelled: threading.Event) -> bool:
        """Start a server and wait until it is ready. False if it died or took too long; the fault is recorded."""
        if self.state != "restarting":
            self.state = "starting"
        self._journal_down()
        self._fault = None
        self.log.begin("restarting" if self.starts else None)
        self._lease = Lease(self.spec.private)
        self.server.start(self.spec.argv, self._lease.added_to(self.spec.env) or {}, self.spec.cwd)
        self.starts += 1
        self._up_since = now()
        emit("service-up", name=self.spec.name, pid=self.server.pid, log=self.log.path)
        if self.await_ready(self._up_since + self.spec.start_timeout, cancelled):
            self.state = "up"
            return True
        if death := self.server.death():
            self._journal_death(death)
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
            if self.server.death(certain=done and (call.passed or call.error is not None)):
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

    def take_down(self) -> None:
        self.server.stop()
        self._end_lease()

    def close(self) -> None:
        self.state = "stopped"
        try:
            self.server.close()
        finally:
            self._end_lease()
            self._journal_down()

    def notice_death(self, *, certain: bool = False) -> None:
        starts = self.starts
        if self.state == "up" and (death := self.server.death(certain=certain)):
            with self._changing:
                if self.state == "up" and self.starts == starts:
                    self._journal_death(death)
                    self._record(Fault(death.text, "remark" if death.clean else "warning"))

    def fail(self, text: str, *, final: bool = False) -> None:
        with self._changing:
            self._record(Fault(text, "failure"), final)

    def untold(self) -> list[Fault]:
        return [fault for fault in self.faults if not fault.told]

    def tell(self) -> None:
        for fault in self.faults:
            fault.told = True

    def error(self, text: str, context: str = "") -> ServiceError:
        return ServiceError(encodable(f"service {self.spec.name} {text}{context}\n{self.story(but=text)}"))

    def story(self, but: str = "") -> str:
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

    def _end_lease(self) -> None:
        lease, self._lease = self._lease, None
        if lease:
            lease.end(spoilt=self._fault is not None and self._fault.weight != "remark")

    def _journal_death(self, death: Death) -> None:
        # An error status at start is the server's own verdict on its arguments, and no crash.
        if death.signal or (self.state == "up" and not death.clean):
            program = encodable(os.path.basename(self.spec.argv[0]))
            emit("child-crash", name=program, signal=death.signal, detail=f"service {self.spec.name} {death.text}")

    def _journal_down(self) -> None:
        """Said late, not at the death: until then proctor shows the log for a test that hangs on the dead server."""
        if self._up_since is not None:
            duration, outcome = now() - self._up_since, self._fault.text if self._fault else "stopped"
            self._up_since = None
            emit(
                "service-down",
                name=self.spec.name,
                pid=self.server.pid,
                log=self.log.path,
                duration=duration,
                outcome=outcome,
            )
