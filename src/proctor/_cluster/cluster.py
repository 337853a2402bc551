"""A cluster for the length of a run: its live hosts, commands to them, and their messages in one order."""

import contextlib
import queue
from collections.abc import Iterator
from typing import Protocol

from msgspec.structs import replace

from proctor._cluster.hosts import MOST_RERUNS, Heard, Host, Joined, News, Notice
from proctor._cluster.messages import Collected, Command, Finished, Lost, Message, Ready, Refused, Tried, Unfit
from proctor._cluster.project import Project
from proctor._engine.engine import Engine
from proctor._model.errors import UsageError
from proctor._model.settings import Settings
from proctor._model.summary import Incident
from proctor._model.text import plural, show_duration
from proctor._os import gpus
from proctor._report.terminal.console import Terminal

_TICK = 0.05  # seconds between looks at signals and deadlines
_WORKER_PATIENCE = 15.0  # seconds to wait for a worker while there is none
_BUSY_NOTICE_AFTER = 15.0  # seconds


class Link(Protocol):
    """`Connection` is the real one."""

    news: "queue.SimpleQueue[News]"

    @property
    def has_workers(self) -> bool | None:
        """Whether any is a host, or on the way to being one. None until the scheduler has answered."""

    def send(self, host: Host, command: Command) -> None: ...


class NoWorkers(Exception):
    """The work cannot go on."""


@contextlib.contextmanager
def connect(settings: Settings, engine: Engine, terminal: Terminal) -> Iterator["Cluster"]:
    """Raises UsageError if there is no scheduler, or it has no worker that can run proctor."""
    try:
        from proctor._cluster.connection import Connection, scheduler_address
    except ImportError as error:
        raise UsageError(f"--cluster needs Dask ({error}); run: pip install 'pytest-proctor[cluster]'") from None
    address = scheduler_address(settings.cluster or "")
    with contextlib.closing(Connection(address, Project())) as connection:
        cluster = Cluster(address, connection, terminal, settings.startup_timeout)
        while not (engine.interrupted or cluster.take_first_news()):
            pass
        yield cluster


class Cluster:
    def __init__(self, address: str, link: Link, terminal: Terminal, patience: float = 0.0) -> None:
        """`patience` is how long all the workers may be busy with other people's tasks; 0 is no limit."""
        self.hosts: dict[Host, None] = {}  # the live ones, as an ordered set
        self.idle: dict[Host, None] = {}
        self.notes: dict[str, None] = {}  # for the run's record
        self.most_hosts = 0  # at any one time
        self.terminal = terminal
        self._address, self._link, self._patience = address, link, patience
        self._working: set[Host] = set()
        self._unfit: dict[Host, list[Incident]] = {}
        self._declares_gpus = False
        self._losses_in_a_row = 0
        self._empty_ticks = self._busy_ticks = 0  # unlike a clock, these stand still while proctor is suspended

    def start(self, host: Host, command: Command) -> None:
        """Give work to an idle host."""
        del self.idle[host]
        self._working.add(host)
        self.send(host, command)

    def send(self, host: Host, command: Command) -> None:
        self._link.send(host, command)

    def say(self, text: str) -> None:
        self.terminal.print(f"proctor: {text}")

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.say(text)
        self.notes[text] = None

    def take_first_news(self) -> bool:
        """Returns whether it has come. It is never a host's message."""
        return self._take_next() is not None

    def receive(self) -> Iterator[Heard]:
        """What has come, after a short wait if nothing has. Raises UsageError or NoWorkers."""
        for _ in range(self._link.news.qsize() or 1):
            if isinstance(news := self._take_next(), Heard):
                yield news

    def _take_next(self) -> News | None:
        try:
            news = self._link.news.get(timeout=_TICK)
        except queue.Empty:
            self._check_workers()
            return None
        match news:
            case Heard(host, message):
                self._heard(host, message)
            case Joined(hosts):
                self._join(hosts)
            case Notice(text, kept=True):
                self.note(text)
            case Notice(text):
                self.say(text)
            case Exception():
                raise news
        return news

    def settings_for(self, host: Host, settings: Settings) -> Settings:
        """Where workers declare GPUs, each sees its own and no other."""
        if not self._declares_gpus:
            return settings
        devices = gpus.variables(host.gpus, {}) or {"CUDA_VISIBLE_DEVICES": ""}
        return replace(settings, env=settings.env | devices, gpus=tuple(host.gpus) or None)

    def fit_hosts(self, needs_gpus: bool) -> set[Host]:
        needs_gpus = needs_gpus and self._declares_gpus
        return {host for host in self.hosts if host not in self._unfit and (host.gpus or not needs_gpus)}

    def obstacles(self) -> list[Incident]:
        """Why no host is fit."""
        unmet = [each for incidents in self._unfit.values() for each in incidents]
        return unmet or [Incident(kind="gate", phase="startup", detail="no worker with a GPU is left")]

    def _join(self, hosts: list[Host]) -> None:
        machines = plural(len({host.machine for host in hosts}), "machine")
        what = "more Dask worker" if self.most_hosts else "Dask worker"
        self.say(f"{plural(len(hosts), what)} on {machines}")
        self.hosts.update(dict.fromkeys(hosts))
        self.most_hosts = max(self.most_hosts, len(self.hosts))
        self._declares_gpus = self._declares_gpus or any(host.gpus for host in hosts)

    def _heard(self, host: Host, message: Message) -> None:
        match message:
            case Ready() | Finished() | Refused():
                self.idle[host] = None
            case Unfit(incidents):
                self._unfit[host] = incidents
                self.note(f"{host.name} is left out: it {'; it '.join(each.detail for each in incidents)}")
            case Lost():
                del self.hosts[host]
                self.idle.pop(host, None)
                self._losses_in_a_row += 1
        if isinstance(message, Finished | Refused | Unfit | Lost):
            self._working.discard(host)
        if isinstance(message, Collected | Tried | Finished):
            self._losses_in_a_row = 0

    def _check_workers(self) -> None:
        """After a tick without news."""
        if self._losses_in_a_row > (MOST_RERUNS + 1) * self.most_hosts:  # a nanny restarts its worker for ever
            raise NoWorkers("workers are lost again and again, and none gets any work done")
        self._empty_ticks = self._empty_ticks + 1 if self._link.has_workers is False else 0
        if self._empty_ticks * _TICK > _WORKER_PATIENCE:
            if self.most_hosts:
                raise NoWorkers(f"no worker of the cluster is left, and none has come in {_WORKER_PATIENCE:.0f}s")
            raise UsageError(f"--cluster: the scheduler at {self._address} has no workers")
        self._busy_ticks = self._busy_ticks + 1 if self.hosts and not self._working else 0
        if self._busy_ticks == round(_BUSY_NOTICE_AFTER / _TICK):
            self.say("waiting for workers, which may be busy with other tasks")
        if 0 < self._patience < self._busy_ticks * _TICK:
            raise NoWorkers(f"no worker that could do the work was free within {show_duration(self._patience)}")
