"""A supervised process with an agent in it: the line to that agent, and the files that it shares."""

from __future__ import annotations

import asyncio
import os
import signal
import socket
from typing import TYPE_CHECKING, Any

from proctor._agent.evidence import STACK_SIGNAL
from proctor._engine import post_mortem
from proctor._engine.supervised import Supervised
from proctor._process.channel import Channel

if TYPE_CHECKING:
    from proctor._engine.stage import Stage

_SKEW = 5.0  # seconds by which an agent's clock may differ from ours before it is taken for faked


class Connected(Supervised):
    """Each kind of message has a method `_on_KIND`."""

    def __init__(self, stage: Stage, worker: str) -> None:
        super().__init__(stage, worker)
        self.channel: Channel | None = None
        self._files: dict[str, int] = {}
        self._elapsed = 0.0  # the run's time when the latest messages came
        self._handlers = {
            name[4:].replace("_", "-"): getattr(self, name) for name in dir(type(self)) if name[:4] == "_on_"
        }

    def connected(self, connection: socket.socket, pid: int) -> None:
        if self.pid not in (None, pid):
            connection.close()
            return
        first, self.pid = self.pid is None, pid
        self.channel = Channel(connection, self._hear, self._line_closed)
        if first:
            self.give_orders()

    def give_orders(self) -> None:
        raise NotImplementedError

    def may_nap(self) -> bool:
        return False

    def send(self, *message: object) -> None:
        if self.channel:
            self.channel.send(*message)

    def catch_up(self) -> None:
        if self.channel is None or not self.channel.open:
            self.slot.accept()
        if self.channel:
            self.channel.drain()

    def cut_off(self) -> None:
        if self.channel:
            channel, self.channel = self.channel, None
            channel.close()
        self.slot.answer_next_agent(None)

    def _line_closed(self) -> None:
        if self.channel:  # a test may have closed it, and then the agent calls again
            self.slot.answer_next_agent(self.connected)

    def _hear(self, messages: list[Any]) -> bool:
        self.now, self._elapsed = self.stage.engine.signals.now(), self.stage.run.elapsed()
        handlers = self._handlers
        for message in messages:
            handlers[message[0]](*message[1:])
        return self.may_nap()

    def _moment(self, agents_clock: float) -> float:
        moment = agents_clock - self.stage.run.began
        return round(moment, 6) if -_SKEW < moment - self._elapsed <= 0.01 else self._elapsed

    def _on_file(self, name: str) -> None:
        if self.channel and self.channel.files:
            self._files[name] = self.channel.files.pop(0)

    def close_files(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])

    def captured(self, name: str) -> str:
        return post_mortem.tail(self._files[name]) if name in self._files else ""

    def last_stack(self) -> str:
        return post_mortem.tidy_dump(self.captured("stacks"))

    async def own_stack(self) -> str:
        if "stacks" in self._files:
            self._signal_runner(STACK_SIGNAL, signal.SIGCONT)
            for _ in range(25):
                await asyncio.sleep(0.02)
                if self.last_stack():
                    await asyncio.sleep(0.02)
                    break
        return self.last_stack()
