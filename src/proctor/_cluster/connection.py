"""The client's connection to Dask, which runs in a thread of its own and reports through a queue.

Each worker gets one task, which is tied to it. A task that Dask could move would be run again, unasked and from its
first test, when its worker died.
"""

import asyncio
import contextlib
import logging
import os
import pickle
import platform
import queue
import sys
import threading
import warnings
from collections.abc import Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from distributed import Client

from proctor import __version__
from proctor._cluster import task
from proctor._cluster.hosts import GpuOwners, Heard, Host, Joined, News, Notice, differences
from proctor._cluster.messages import Beat, Command, Decoder, Lost, Ready
from proctor._cluster.project import Project
from proctor._engine.provenance import packages
from proctor._model.errors import UsageError
from proctor._model.text import plural
from proctor._model.units import show_size
from proctor._store.files import decode, read_limited

_CONNECT_PATIENCE = 10.0  # seconds
_ANSWER_PATIENCE = 20.0  # seconds for the scheduler, or a worker that is to join, to answer a short question
_LEAVE_PATIENCE = 3.0  # seconds for the supervisors to leave; one that takes longer still ends when the client is gone
_LARGEST_FILE = 2**26  # bytes; a scheduler file may list its workers
_POLL = 0.5  # seconds between looks at the list of workers
_SILENT_POLLS = 120  # without a word from a host. It is longer than a supervisor goes on without one from its worker.
EVENTS_A_SECOND = 500  # from all hosts together; each takes the scheduler most of a millisecond


@dataclass
class _Line:
    """The state of the talk with one host."""

    host: Host
    key: str  # of its task
    future: Any
    decoder: Decoder = field(default_factory=Decoder)
    sending: asyncio.Lock = field(default_factory=asyncio.Lock)  # keeps commands in order
    silent_polls: int | None = None  # None until it is ready: its task may wait behind other people's


class _SchedulerFile(msgspec.Struct):
    address: str


def scheduler_address(name: str) -> str:
    """From `--cluster`, whose value is an absolute path if it names a file."""
    if not os.path.isabs(name):
        return name
    try:
        return msgspec.json.decode(decode(read_limited(Path(name), _LARGEST_FILE), name), type=_SchedulerFile).address
    except UsageError as error:
        raise UsageError(f"--cluster {error}") from None
    except (msgspec.DecodeError, RecursionError):
        raise UsageError(f"--cluster {name}: not a Dask scheduler file, which is JSON with an address") from None


class Connection:
    def __init__(self, address: str, project: Project) -> None:
        self.news: queue.SimpleQueue[News] = queue.SimpleQueue()
        self.has_workers: bool | None = None
        self._address, self._project = address, project
        self._prefix = f"proctor-{os.urandom(8).hex()}-"
        self._lines: dict[str, _Line] = {}  # by key
        self._by_address: dict[str, _Line] = {}
        self._joining: set[str] = set()
        self._passed_over: set[str] = set()  # workers that have been tried, and have not come to be ready
        self._joined = 0
        self._gpus = GpuOwners()
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._main = self._loop.create_task(self._keep_connected())
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        # What goes wrong is reported once, in proctor's words.
        for name in ("distributed", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", module=r"distributed\b")
        self._thread.start()

    def send(self, host: Host, command: Command) -> None:
        self._loop.call_soon_threadsafe(self._spawn, self._deliver(host, command))

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._main.cancel)
        self._thread.join(_LEAVE_PATIENCE)
        if not self._thread.is_alive():
            self._loop.close()

    def _run_loop(self) -> None:
        self._main.add_done_callback(self._report_fault)
        self._loop.run_until_complete(asyncio.wait([self._main]))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(started := self._loop.create_task(work))
        started.add_done_callback(self._tasks.remove)
        started.add_done_callback(self._report_fault)

    def _report_fault(self, ended: "asyncio.Task[None]") -> None:
        if not ended.cancelled() and isinstance(error := ended.exception(), Exception):
            self.news.put(error)

    async def _keep_connected(self) -> None:
        try:
            options = {"asynchronous": True, "set_as_default": False, "timeout": _CONNECT_PATIENCE}
            client = Client(self._address, **options)  # type: ignore[no-untyped-call]
            self._client: Any = await asyncio.wait_for(client, _CONNECT_PATIENCE + 2)
        except Exception as error:  # Dask has no one type for a bad address, a closed port and missing certificates
            raise UsageError(f"--cluster: no Dask scheduler answers at {self._address} ({_cause(error)})") from None
        try:
            while True:
                await self._look_at_workers()
                await asyncio.sleep(_POLL)
        finally:
            for each in self._tasks:
                each.cancel()
            await self._call(list(self._by_address), task.dismiss, self._prefix)
            with contextlib.suppress(Exception):
                await self._client.close()

    async def _look_at_workers(self) -> None:
        lines = list(self._lines.values())
        try:
            workers = await asyncio.wait_for(self._client.nthreads(), _ANSWER_PATIENCE)
            reason = "its Dask worker has died, or cannot be reached"
        except Exception:  # a client that has lost its scheduler fails in many ways
            workers, reason = {}, "the scheduler cannot be reached"
        for line in lines:
            if line.host.address not in workers:
                self._lose(line, reason)
            elif line.silent_polls is not None:
                line.silent_polls += 1
                if line.silent_polls > _SILENT_POLLS:
                    self._lose(line, f"it has been silent for {_SILENT_POLLS * _POLL:.0f}s")
        self._passed_over &= workers.keys()  # a new worker may come at an old one's address
        if new := sorted(workers.keys() - self._by_address.keys() - self._passed_over - self._joining):
            self._joining.update(new)
            self._passed_over.update(new)
            self._spawn(self._admit(new))
        self.has_workers = bool(self._lines or self._joining)

    async def _call(self, addresses: list[str], function: Any, *args: object) -> dict[str, Any]:
        """By worker: the result, or the exception."""
        try:
            return dict(await self._client.run(function, *args, workers=addresses, on_error="return"))
        except Exception as error:  # the scheduler is lost
            return dict.fromkeys(addresses, ConnectionError(_cause(error)))

    async def _admit(self, addresses: list[str]) -> None:
        self._client.subscribe_topic(task.TOPIC, self._on_event)  # anew, since a lost connection ends it
        found = await asyncio.gather(*map(self._describe, addresses))
        described = {address: each for address, each in zip(addresses, found, strict=True) if each}
        await self._send_project(described)
        hosts = {Host(address, each.machine, each.hash_seed): each for address, each in described.items()}
        here = {"Python": platform.python_version(), **packages(sys.path)}
        for text in differences(here, ((host, {"Python": it.python, **it.packages}) for host, it in hosts.items())):
            self.news.put(Notice(text, kept=True))
        for host, description in hosts.items():
            self._start(host, description, pause=(len(hosts) + len(self._lines)) / EVENTS_A_SECOND)
        self._joining.difference_update(addresses)
        if hosts:
            self.news.put(Joined(list(hosts)))

    async def _describe(self, address: str) -> task.Description | None:
        try:
            call = self._call([address], task.describe, self._project.key)
            answer = (await asyncio.wait_for(call, _ANSWER_PATIENCE))[address]
        except asyncio.TimeoutError:
            return self._leave_out(address, "it does not answer")
        if isinstance(answer, OSError):
            return self._leave_out(address, f"it cannot be reached ({_cause(answer)})")
        if isinstance(answer, Exception):
            problem = f"cannot run proctor ({_cause(answer)})"
        elif answer[0] != __version__:
            problem = f"has proctor {answer[0]}"
        else:
            return task.Description(*answer)
        problem += f"; install pytest-proctor[cluster]=={__version__} there"
        if self._joined:
            return self._leave_out(address, f"it {problem}")
        raise UsageError(f"--cluster: the worker {address} {problem}")

    def _leave_out(self, address: str, reason: str) -> task.Description | None:
        self.news.put(Notice(f"the worker {address} is left out: {reason}", kept=True))
        return None

    async def _send_project(self, described: dict[str, task.Description]) -> None:
        """To one worker of each machine. Containers may share a name and nothing else, so the others look again."""
        key = self._project.key
        lacking = [address for address, each in described.items() if not each.has_project]
        while lacking:
            chosen = list({(described[each].machine, described[each].cache): each for each in lacking}.values())
            archive = await asyncio.to_thread(lambda: self._project.archive)
            self.news.put(
                Notice(f"sending the project ({show_size(len(archive))}) to {plural(len(chosen), 'machine')}")
            )
            for address, answer in (await self._call(chosen, task.store_project, key, archive)).items():
                if isinstance(answer, Exception):
                    self._leave_out(address, f"it cannot store the project ({_cause(answer)})")
                    del described[address]
            others = sorted(set(lacking).difference(chosen))
            answers = await self._call(others, task.has_project, key)
            lacking = [address for address, answer in answers.items() if answer is not True]

    def _start(self, host: Host, description: task.Description, pause: float) -> None:
        self._joined += 1
        key, resources = f"{self._prefix}{self._joined}", None
        if description.gpu_resource:
            resources = dict([description.gpu_resource])
            self._gpus.assign(host, description.gpu_resource[1], description.visible_gpus)
        arguments = (description.worker_id, self._project.key, pickle.dumps(self._project.setup), pause)
        future = self._client.submit(task.supervise, *arguments, key=key, workers=[host.address], resources=resources)
        self._lines[key] = self._by_address[host.address] = line = _Line(host, key, future)
        self._spawn(self._await_end(line))

    async def _await_end(self, line: _Line) -> None:
        try:
            reason = await line.future
        except (Exception, asyncio.CancelledError) as error:  # Dask cancels it when the scheduler is lost
            reason = f"its task has ended ({_cause(error)})"
        self._lose(line, reason)

    def _on_event(self, event: tuple[float, tuple[str, bytes]]) -> None:
        key, data = event[1]
        if line := self._lines.get(key):
            line.silent_polls = 0
            for message in line.decoder.feed(data):
                if isinstance(message, Ready):  # it works, and so may join again if it is lost
                    self._passed_over.discard(line.host.address)
                if not isinstance(message, Beat):
                    self.news.put(Heard(line.host, message))

    async def _deliver(self, host: Host, command: Command) -> None:
        if (line := self._by_address.get(host.address)) and line.host is host:
            async with line.sending:
                answers = await self._call([host.address], task.deliver, line.key, pickle.dumps(command))
            if error := answers[host.address]:
                self._lose(line, f"it cannot be reached ({_cause(error)})")

    def _lose(self, line: _Line, reason: str) -> None:
        if self._lines.pop(line.key, None):
            del self._by_address[line.host.address]
            self._gpus.release(line.host)
            line.future.release()  # which cancels the task, and so ends the supervisor if it is still there
            self.news.put(Heard(line.host, Lost(reason)))


def _cause(error: BaseException) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
