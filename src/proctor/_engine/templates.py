"""The supervisor's side of fork templates: starting one, keeping it for reuse, and asking it for a process."""

from __future__ import annotations

import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from proctor._agent import procfs
from proctor._process.channel import Channel
from proctor._process.slot import Child

if TYPE_CHECKING:
    from proctor._engine.engine import Engine
    from proctor._process.launch import Launch

_MOST_IDLE = 4  # that are kept from one job to the next


def _key(launch: Launch, preload: list[str], plugins: list[str]) -> object:
    """What makes one template as good as another. Each fork opens its own log."""
    return {**launch, "log": bool(launch["log"])}, preload, plugins


class Template:
    """It stands for the process that was asked of it until that is forked, so that one clock covers both."""

    def __init__(self, engine: Engine, launch: Launch, orders: dict[str, Any]) -> None:
        self.key = _key(launch, orders["preload"], orders["plugins"])
        self.refusal = ""  # why it must not be forked
        self.usage_error = ""
        self._orders = orders
        self._channel: Channel | None = None
        self._ready = False
        self._wanted: Child | None = None
        self._own = Child(self._lost)
        self.slot = engine.start(launch, self._own, agent=True)
        self.slot.answer_next_agent(self._connected)

    @property
    def usable(self) -> bool:
        return self._ready and not self._own.ended and self._wanted is None

    def fork(self, launch: Launch, child: Child, answer: Callable[[socket.socket, int], None]) -> None:
        """`answer` gets the connection of the new process."""
        self._launch, self._wanted, self._answer = launch, child, answer
        if self._ready:
            self._request()

    def hang_up(self) -> None:
        if self._channel:
            self._channel.close()

    def _connected(self, connection: socket.socket, pid: int) -> None:
        self._channel = Channel(connection, self._hear)
        self._channel.send("orders", self._orders)

    def _request(self) -> None:
        assert self._channel
        self.slot.answer_next_agent(self._answer)
        self._channel.send("fork", not self._launch["group"], self._launch["log"])

    def _hear(self, messages: list[Any]) -> None:
        for message in messages:
            match message:
                case ("template", ""):
                    self._ready = True
                    self.slot.resident = {each.identity for each in procfs.descendants(self.slot.keeper.pid)}
                    self._request()
                case ("template", reason) if self._wanted:
                    self.refusal = reason
                    self._wanted.end(None, reason)
                case ("refused", reason):
                    self.usage_error = reason
                case ("forked", pid) if self._wanted:
                    self._wanted.pid = pid
                case ("exited", status) if self._wanted:
                    child, self._wanted = self._wanted, None
                    child.end(status)

    def _lost(self) -> None:
        self.slot.accept()
        if self._channel:
            self._channel.drain()
        if self._wanted and self._wanted.pid:
            self._wanted.end(None, "lost its parent, the template")
        elif self._wanted:
            self._wanted.errno = self._own.errno
            self._wanted.end(self._own.status, self._own.trouble)

    def catch_up(self) -> None:
        if self._channel:
            self._channel.drain()


class Templates:
    def __init__(self, engine: Engine) -> None:
        self.plugins: list[str] = []  # that the latest lead loaded
        self._engine = engine
        self._idle: list[Template] = []

    def take(self, launch: Launch, preload: list[str], search_path: list[str]) -> Template:
        for template in self._idle:
            if template.usable and template.key == _key(launch, preload, self.plugins):
                self._idle.remove(template)
                return template
        orders = {"role": "template", "plugins": self.plugins, "preload": preload, "sys_path": search_path}
        return Template(self._engine, launch, orders)

    async def give_back(self, template: Template) -> None:
        template.catch_up()
        if template.usable:
            self._idle.append(template)
        else:
            await self._retire(template)

    async def trim(self, keep_some: bool) -> None:
        while len(self._idle) > keep_some * _MOST_IDLE:
            await self._retire(self._idle.pop(0))

    def hang_up(self) -> None:
        while self._idle:
            self._idle.pop().hang_up()

    async def _retire(self, template: Template) -> None:
        template.hang_up()
        await self._engine.retire(template.slot)
