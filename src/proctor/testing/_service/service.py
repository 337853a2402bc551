"""`Service`: a server for tests, whose log explains their failures."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from proctor._os.processes import await_pending_signal
from proctor.testing import _arguments
from proctor.testing._arguments import Argv
from proctor.testing._directories import scratch
from proctor.testing._errors import ServiceError, encodable, show_probe
from proctor.testing._service import registry
from proctor.testing._service.lifecycle import TAIL_LINES, Lifecycle, Spec
from proctor.testing._service.server import Log, Port
from proctor.testing._service.watchdog import Health, Watchdog
from proctor.testing._supervisor import emit, now

if TYPE_CHECKING:
    from pathlib import Path

Probe = Callable[["Service"], object]


class Service:
    """A context manager for a server. Entering waits until `ready` passes; leaving ends the server's whole tree.

    `{port}` in `argv` and in the values of `env` becomes a free loopback port. Output goes to `log`, whose tail joins
    the report of any test that fails meanwhile. A server that dies or is late at start raises `ServiceError`.

    `health` is asked every `health_interval` seconds and after each test. A server that gives no good answer for
    `unhealthy_after` seconds is ended, and fails the test. A dead or unhealthy server is replaced up to `restarts`
    times, and the next test waits for that. `grace` is the time between TERM and KILL.
    """

    def __init__(
        self,
        argv: Argv,
        *,
        ready: Probe,
        start_timeout: float = 30,
        health: Probe | None = None,
        restarts: int = 0,
        private: str | Iterable[str] = (),
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        name: str | None = None,
        log: str | os.PathLike[str] | None = None,
        health_interval: float = 0.5,
        unhealthy_after: float = 5,
        grace: float = 2,
    ) -> None:
        self._argv = _arguments.checked_argv(argv)
        _arguments.check_callable("ready", ready)
        if health is not None:
            _arguments.check_callable("health", health)
        _arguments.check_count("restarts", restarts, least=0)
        _arguments.check_seconds("start_timeout", start_timeout)
        _arguments.check_seconds("health_interval", health_interval)
        _arguments.check_seconds("unhealthy_after", unhealthy_after)
        _arguments.check_seconds("grace", grace, zero=True)
        self.name = encodable(name or _name_of(self._argv))
        self._ready, self._start_timeout, self._restarts, self._grace = ready, start_timeout, restarts, min(grace, 3600)
        self._health = None
        if health is not None:
            self._health = Health(partial(health, self), show_probe(health), health_interval, unhealthy_after)
        self._private = _arguments.checked_variables(private)
        self._env = None if env is None else _checked_env(env)
        self._cwd = None if cwd is None else os.fsdecode(cwd)
        self._log_path = None if log is None else os.path.abspath(log)
        self._port: Port | None = None
        self._port_released = False
        self._running: registry.RunningService | None = None
        self._reported = False  # a test runner will add the tail to failures
        self._keeper_pid = 0  # here, so that proctor's short search from a fixture's value finds whose the tree is
        self._control = threading.RLock()

    def __repr__(self) -> str:
        lifecycle = self._running and self._running.lifecycle
        return f"<Service {self.name}: {f'{lifecycle.state}, pid {lifecycle.pid}' if lifecycle else 'not started'}>"

    @property
    def port(self) -> int:
        """The port behind `{port}`. It is known before the start, and stays the same across restarts."""
        if self._port is None:
            self._port = Port()
        return self._port.number

    @property
    def pid(self) -> int:
        """The latest server's."""
        return self._lifecycle.pid

    @property
    def log(self) -> Path:
        """The file that stdout and stderr go to, across restarts."""
        from pathlib import Path

        return Path(self._lifecycle.log.path)

    def tail(self, lines: int = TAIL_LINES) -> str:
        return self._lifecycle.log.tail(lines)

    def __enter__(self) -> Service:
        __tracebackhide__ = True
        return self.start()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        if error is None:
            self.stop()
        elif self._close() and not self._reported and not isinstance(error, ServiceError):
            error.__notes__ = [*getattr(error, "__notes__", ()), f"service {self.name}\n{self._lifecycle.describe()}"]

    def start(self) -> Service:
        """What entering does, for `setUpClass` and the like."""
        __tracebackhide__ = True
        with self._control:
            if self._running and registry.is_running(self._running):
                raise ServiceError(f"service {self.name} is already running")
            if self._port_released:
                self._port, self._port_released = None, False
            path = self._log_path or _new_log_path()
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._running = running = registry.RunningService(Lifecycle(self._spec(), Log(path)))
            try:
                registry.register(running)
                self._reported = _install_hooks()
                self._start_server(running)
            except BaseException:
                self._close()
                raise
        return self

    def stop(self) -> None:
        """What leaving does. Raises `ServiceError` for a failure that no test has heard of yet."""
        __tracebackhide__ = True
        if (running := self._close()) and (error := running.take_error()):
            raise error

    def restart(self) -> None:
        """Replace the server, dead or alive, and wait until the new one is ready. It uses up none of `restarts`."""
        __tracebackhide__ = True
        with self._control:
            running = self._require_running()
            running.stop_watchdog()
            await_pending_signal(self.pid)
            running.lifecycle.notice_death(certain=True)
            running.lifecycle.mark_reported()
            running.lifecycle.state = "starting"
            emit("restart", name=self.name, reason="asked")
            running.lifecycle.stop()
            self._start_server(running)

    def wait_ready(self, timeout: float | None = None) -> None:
        """Wait out any restart, and then until `ready` passes: at most `timeout` seconds, or `start_timeout`.

        The test thereby shows that it expects trouble, so a fault from which the service recovers does not fail it.
        """
        __tracebackhide__ = True
        timeout = self._start_timeout if timeout is None else timeout
        _arguments.check_seconds("timeout", timeout, zero=True)
        running = self._require_running()
        lifecycle = running.lifecycle
        await_pending_signal(self.pid)
        while True:
            running.await_health(fresh=True)
            with self._control:  # another thread may be in restart()
                lifecycle.mark_reported()
                starts = lifecycle.starts
                if lifecycle.state in ("failed", "stopped"):
                    raise lifecycle.error(lifecycle.faults[-1].text if lifecycle.state == "failed" else "was stopped")
            if lifecycle.await_ready(now() + timeout, threading.Event()):
                if (lifecycle.state, lifecycle.starts) == ("up", starts):
                    return
            elif (lifecycle.state, lifecycle.starts) == ("up", starts) and not lifecycle.death():
                raise lifecycle.error(lifecycle.not_ready(timeout))

    @property
    def _lifecycle(self) -> Lifecycle:
        if self._running is None:
            raise ServiceError(f"service {self.name} has not been started: enter it with `with`, or call start()")
        return self._running.lifecycle

    def _require_running(self) -> registry.RunningService:
        if self._lifecycle and self._running and registry.is_running(self._running):
            return self._running
        raise ServiceError(f"service {self.name} is not running in this process")

    def _start_server(self, running: registry.RunningService) -> None:
        __tracebackhide__ = True
        lifecycle = running.lifecycle
        try:
            up = lifecycle.start(threading.Event())
        except BaseException as error:
            lifecycle.fail(f"could not be started: {type(error).__name__}", final=True)
            lifecycle.mark_reported()
            lifecycle.stop()
            raise
        self._keeper_pid = lifecycle.server.keeper_pid if lifecycle.server else 0
        if up and (self._health or self._restarts):
            running.watchdog = Watchdog(lifecycle, self._health)
            running.watchdog.await_first_probe()
        if lifecycle.state == "failed" and lifecycle.faults[-1].severity == "failure":
            running.stop_watchdog()
            lifecycle.mark_reported()
            lifecycle.stop()
            raise lifecycle.error(lifecycle.faults[-1].text)

    def _close(self) -> registry.RunningService | None:
        """None if there was nothing to end, as in a forked copy of the process that started the service."""
        with self._control:
            if self._running is None or not registry.is_running(self._running):
                return None
            try:
                self._running.close()
            finally:
                if self._port:
                    self._port.release()
                    self._port_released = True
            return self._running

    def _spec(self) -> Spec:
        def fill(text: str) -> str:
            return text.replace("{port}", str(self.port)) if "{port}" in text else text

        env = dict(os.environ) if self._env is None else {name: fill(value) for name, value in self._env.items()}
        env.setdefault("PYTHONUNBUFFERED", "1")  # or a Python server's last words would die with it, unwritten
        return Spec(
            name=self.name,
            argv=[fill(word) for word in self._argv],
            env=env,
            cwd=self._cwd and os.path.abspath(self._cwd),
            private=self._private,
            ready=partial(self._ready, self),
            ready_name=show_probe(self._ready),
            start_timeout=self._start_timeout,
            restarts=self._restarts,
            grace=self._grace,
        )


def _install_hooks() -> bool:
    """False if no test runner is there to report on the service."""
    if "pytest" in sys.modules:
        from proctor.testing._service import pytest_hooks

        if pytest_hooks.install():
            return True
    if "unittest" in sys.modules:
        from proctor.testing._service import unittest_hooks

        return unittest_hooks.install()
    return False


def _new_log_path() -> str:
    directory = None
    if "pytest" in sys.modules:
        from proctor.testing._service import pytest_hooks

        directory = pytest_hooks.log_directory()
    return os.path.join(directory or scratch(), f"service-{os.urandom(4).hex()}.log")


def _name_of(argv: list[str]) -> str:
    """The program's name; for Python, its script's or module's."""
    name = os.path.basename(argv[0])
    if name.startswith("python") and "-c" not in argv:
        return next((os.path.basename(word) for word in argv[1:] if not word.startswith("-")), name)
    return name


def _checked_env(env: Mapping[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not isinstance(name, (str, bytes)) or not isinstance(value, (str, bytes, os.PathLike)):
            raise TypeError(f"env must map names to strings, but {name!r} is given a {type(value).__name__}")
    variables = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}
    for name, value in variables.items():
        if "=" in name or "\0" in name + value:
            raise ValueError(f"env: {name!r} has '=' in its name, or a null character")
    return variables
