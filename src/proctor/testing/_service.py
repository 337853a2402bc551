"""`Service`: a server for tests, whose log explains their failures."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from proctor.testing import _arguments, _roster
from proctor.testing._arguments import Argv
from proctor.testing._clock import now
from proctor.testing._errors import ServiceError
from proctor.testing._journal import emit
from proctor.testing._lifecycle import TAIL_LINES, Lifecycle, Spec
from proctor.testing._log import Log
from proctor.testing._probe import show_probe
from proctor.testing._text import encodable
from proctor.testing._watchdog import Health, Watchdog

if TYPE_CHECKING:
    from pathlib import Path

    from proctor.testing._ports import Port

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
        self._entry: _roster.Entry | None = None
        self._reported = False  # a test runner will add the tail to failures
        self._keeper_pid = 0  # here, so that proctor's short search from a fixture's value finds whose the tree is
        self._control = threading.RLock()

    def __repr__(self) -> str:
        life = self._entry and self._entry.life
        return f"<Service {self.name}: {f'{life.state}, pid {life.server.pid}' if life else 'not started'}>"

    @property
    def port(self) -> int:
        """The port behind `{port}`. It is known before the start, and stays the same across restarts."""
        if self._port is None:
            from proctor.testing._ports import Port

            self._port = Port()
        return self._port.number

    @property
    def pid(self) -> int:
        """The latest server's."""
        return self._life.server.pid

    @property
    def log(self) -> Path:
        """The file that stdout and stderr go to, across restarts."""
        from pathlib import Path

        return Path(self._life.log.path)

    def tail(self, lines: int = TAIL_LINES) -> str:
        return self._life.log.tail(lines)

    def __enter__(self) -> Service:
        __tracebackhide__ = True
        return self.start()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        if error is None:
            self.stop()
        elif self._close() and not self._reported and not isinstance(error, ServiceError):
            error.__notes__ = [*getattr(error, "__notes__", ()), f"service {self.name}\n{self._life.story()}"]

    def start(self) -> Service:
        """What entering does, for `setUpClass` and the like."""
        __tracebackhide__ = True
        with self._control:
            if self._entry and _roster.is_running(self._entry):
                raise ServiceError(f"service {self.name} is already running")
            if self._port_released:
                self._port, self._port_released = None, False
            path = self._log_path or _roster.new_log_path()
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._entry = entry = _roster.Entry(Lifecycle(self._spec(), Log(path)))
            try:
                self._reported = _roster.enrol(entry)
                self._bring_up(entry)
            except BaseException:
                self._close()
                raise
        return self

    def stop(self) -> None:
        """What leaving does. Raises `ServiceError` for a failure that no test has heard of yet."""
        __tracebackhide__ = True
        if (entry := self._close()) and (error := entry.verdict()):
            raise error

    def restart(self) -> None:
        """Replace the server, dead or alive, and wait until the new one is ready. It uses up none of `restarts`."""
        __tracebackhide__ = True
        with self._control:
            entry = self._running_entry()
            entry.call_off_watchdog()
            entry.life.notice_death(certain=True)
            entry.life.tell()
            entry.life.state = "starting"
            emit("restart", name=self.name, reason="asked")
            entry.life.take_down()
            self._bring_up(entry)

    def wait_ready(self, timeout: float | None = None) -> None:
        """Wait out any restart, and then until `ready` passes: at most `timeout` seconds, or `start_timeout`.

        The test thereby shows that it expects trouble, so a fault from which the service recovers does not fail it.
        """
        __tracebackhide__ = True
        timeout = self._start_timeout if timeout is None else timeout
        _arguments.check_seconds("timeout", timeout, zero=True)
        entry = self._running_entry()
        life = entry.life
        while True:
            entry.settle(fresh=True)
            with self._control:  # another thread may be in restart()
                life.tell()
                starts = life.starts
                if life.state in ("failed", "stopped"):
                    raise life.error(life.faults[-1].text if life.state == "failed" else "was stopped")
            if life.await_ready(now() + timeout, threading.Event()):
                if (life.state, life.starts) == ("up", starts):
                    return
            elif (life.state, life.starts) == ("up", starts) and not life.server.death():
                raise life.error(life.not_ready(timeout))

    @property
    def _life(self) -> Lifecycle:
        if self._entry is None:
            raise ServiceError(f"service {self.name} has not been started: enter it with `with`, or call start()")
        return self._entry.life

    def _running_entry(self) -> _roster.Entry:
        if self._life and self._entry and _roster.is_running(self._entry):
            return self._entry
        raise ServiceError(f"service {self.name} is not running in this process")

    def _bring_up(self, entry: _roster.Entry) -> None:
        __tracebackhide__ = True
        life = entry.life
        try:
            up = life.bring_up(threading.Event())
        except BaseException as error:
            life.fail(f"could not be started: {type(error).__name__}", final=True)
            life.tell()
            life.take_down()
            raise
        self._keeper_pid = life.server.keeper_pid
        if up and (self._health or self._restarts):
            entry.watchdog = Watchdog(life, self._health)
            entry.watchdog.await_first_probe()
        if life.state == "failed" and life.faults[-1].weight == "failure":
            entry.call_off_watchdog()
            life.tell()
            life.take_down()
            raise life.error(life.faults[-1].text)

    def _close(self) -> _roster.Entry | None:
        """None if there was nothing to end, as in a forked copy of the process that started the service."""
        with self._control:
            if self._entry is None or not _roster.is_running(self._entry):
                return None
            try:
                self._entry.close()
            finally:
                if self._port:
                    self._port.release()
                    self._port_released = True
            return self._entry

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
