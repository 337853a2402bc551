"""A slot: one keeper, as the supervisor sees it, and the processes below it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import socket
import struct
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from proctor._agent import procfs
from proctor._process.channel import Channel
from proctor._process.launch import KeeperLine

if TYPE_CHECKING:
    from proctor._agent.procfs import Identity
    from proctor._process.launch import Launch

_KEEPER_PATIENCE = 15.0  # seconds for a keeper to end its tree and leave


@dataclass
class Child:
    """A process that was asked for. `changed` is called when it has ended."""

    changed: Callable[[], None] = lambda: None
    pid: int | None = None
    ended: bool = False
    status: int | None = None  # negative for a signal; None if it never started, or its end was not seen
    trouble: str = ""  # why there is no status
    errno: int = 0
    cpu: float = 0.0  # seconds, with those of the children that it waited for
    left_nothing: bool = False  # the keeper had no other child when it ended

    def end(self, status: int | None, trouble: str = "") -> None:
        if not self.ended:
            self.ended, self.status, self.trouble = True, status, trouble
            self.changed()


@dataclass
class _Caller:
    connection: socket.socket
    pid: int


@dataclass
class Slot:
    keeper: KeeperLine = field(default_factory=KeeperLine)
    sweep_orphans: Callable[[], list[procfs.Stat]] = list  # finds what a killed keeper has let go

    def __post_init__(self) -> None:
        self.resident: set[Identity] = set()  # processes that outlast each child on purpose: a template's
        self._dismissed = False
        self._requested: list[Child] = []
        self._running: dict[int, Child] = {}
        self._callers: list[_Caller] = []
        self._answer: Callable[[socket.socket, int], None] | None = None
        self._loop = asyncio.get_running_loop()
        self._channel = Channel(socket.socket(fileno=os.dup(self.keeper.line.fileno())), self._hear, self._lost)
        self._listener = socket.socket(fileno=self.keeper.listener.detach())
        self._listener.setblocking(False)
        self._loop.add_reader(self._listener, self.accept)

    @property
    def usable(self) -> bool:
        return self._channel.open

    @property
    def keeper_was_killed(self) -> bool:
        return not self.usable and not self._dismissed

    def start(self, launch: Launch, child: Child, agent: bool) -> None:
        self.expect(child)
        if agent:
            self._drop_callers()
        self.keeper.line.setblocking(True)  # the flag is shared with the channel's copy
        try:
            self.keeper.request(launch, agent)
        except OSError:
            self._channel.close()
        finally:
            self.keeper.line.setblocking(False)

    def expect(self, child: Child) -> None:
        """Stand for a process that the keeper has been asked to start."""
        self._requested.append(child)
        if not self.usable:
            self._lost()

    def answer_next_agent(self, answer: Callable[[socket.socket, int], None] | None) -> None:
        self._answer = answer
        self.accept()

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                pid, user, _ = struct.unpack("iII", credentials)
                if user in (os.geteuid(), 0):
                    self._callers.append(_Caller(connection, pid))
                else:
                    connection.close()
        if self._answer and self._callers:
            answer, self._answer, caller = self._answer, None, self._callers.pop(0)
            answer(caller.connection, caller.pid)

    def tree(self, spare: Collection[Identity] = ()) -> list[procfs.Stat]:
        """The live processes of the slot, but for residents, and for the families of `spare`."""
        found = procfs.descendants(self.keeper.pid) if self.usable else self.sweep_orphans()
        spared = {each.pid for each in procfs.families(found, lambda each: each.identity in spare)} if spare else ()
        return [each for each in found if each.pid not in spared and each.identity not in self.resident]

    async def clear(self, grace: Callable[[], float], spare: Collection[Identity] = ()) -> list[procfs.Stat]:
        """End the tree. Returns what even SIGKILL could not end."""
        if self.usable:
            os.kill(self.keeper.pid, signal.SIGCONT)  # in case a test has stopped its parent
        return await end_processes(lambda: self.tree(spare), grace)

    def hang_up(self) -> None:
        """Dismiss the keeper, which ends whatever is left."""
        if not self._dismissed:
            self._dismissed = True
            self._channel.close()
            self.keeper.line.close()

    async def close(self) -> None:
        """Dismiss the keeper, and wait until it has gone."""
        self.hang_up()
        limit, pause = self._loop.time() + _KEEPER_PATIENCE, 0.0005
        with contextlib.suppress(ChildProcessError):
            while not os.waitpid(self.keeper.pid, os.WNOHANG)[0] and self._loop.time() < limit:
                os.kill(self.keeper.pid, signal.SIGCONT)
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, 0.02)
        if self._listener.fileno() >= 0:  # only now, or an agent that is starting would find nobody there
            self._loop.remove_reader(self._listener)
            self._listener.close()
        self._drop_callers()

    def _drop_callers(self) -> None:
        while self._callers:
            self._callers.pop().connection.close()

    def _hear(self, messages: list[Any]) -> None:
        for message in messages:
            match message:
                case ("started", pid):
                    child = self._running[pid] = self._requested.pop(0)
                    child.pid = pid
                case ("failed", errno, reason):
                    child = self._requested.pop(0)
                    child.errno = errno
                    child.end(None, f"could not be started: {reason}")
                case ("exited", pid, status, cpu, childless):
                    child = self._running.pop(pid)
                    child.cpu, child.left_nothing = cpu, childless
                    child.end(status)

    def _lost(self) -> None:
        for child in [*self._requested, *self._running.values()]:
            child.end(None, "lost its keeper, which was killed")


async def end_processes(find: Callable[[], list[procfs.Stat]], grace: Callable[[], float]) -> list[procfs.Stat]:
    """TERM, grace, KILL. Returns what is alive even so."""
    waited = False
    for pause in procfs.ending(find, grace):
        waited = True
        await asyncio.sleep(pause)
    return find() if waited else []
