"""A process under a keeper, and the connection to the agent in it, if it has one."""

from collections.abc import Collection, Container
from typing import Any

from msgspec import Struct

from proctor._os import keepers, processes
from proctor._os.keepers import Keeper
from proctor._os.processes import Identity, ProcessInfo
from proctor._protocol import messages
from proctor._worker.channel import Channel


class ExitStatus(Struct, frozen=True):
    """Death is learnt from the parent's `wait`, never from a closed connection, which a forked child may hold open."""

    status: int | None  # None if it never started, or its end was not seen
    trouble: str = ""  # why there is no status
    errno: int = 0
    cpu: float = 0.0  # seconds, with those of the children that it waited for
    left_nothing: bool = False


class Process:
    def __init__(self, token: str = "") -> None:
        self.token = token  # by which its agent makes itself known; empty for a plain command
        self.keeper: Keeper | None = None  # None while it waits for a template
        self.template: Process | None = None  # that it is, or will be, forked from
        self.pid: int | None = None
        self.agent_pid: int | None = None  # not `pid`, where a wrapper script starts the interpreter
        self.exit: ExitStatus | None = None
        self.cleanup_failures: list[str] | None = None  # once the keeper has run the cleanups
        self.has_unread = False  # something has arrived that no descriptor will announce
        self._channel: Channel | None = None
        self._is_cut_off = False
        self._inbox: list[Any] = []

    def readers(self) -> list[int]:
        found = [self.keeper.fileno()] if self.keeper and not self.keeper.lost else []
        return [*found, self._channel.connection.fileno()] if self._channel and self._channel.is_open else found

    def writers(self) -> list[int]:
        return [self._channel.connection.fileno()] if self._channel and not self._channel.all_sent else []

    def has_news(self, ready: Container[int]) -> bool:
        return self.has_unread or any(each in ready for each in (*self.readers(), *self.writers()))

    # The agent.

    def connect(self, channel: Channel, arrived: list[Any]) -> None:
        """`arrived` begins with `Hello`."""
        if self._is_cut_off or self.agent_pid not in (None, arrived[0].pid):
            channel.close()
            return
        if self._channel:  # a test closed its socket
            self._inbox += self._channel.read()
            self._channel.close()
        self._inbox += arrived[self.agent_pid is not None :]
        self.agent_pid, self._channel, self.has_unread = arrived[0].pid, channel, True

    def send(self, command: tuple[Any, ...]) -> None:
        if self._channel:
            self._channel.send(command)

    def send_with_file(self, data: bytes, descriptor: int) -> None:
        """Raises OSError if the agent is gone."""
        if self._channel is None:
            raise BrokenPipeError
        self._channel.connection.send_with_file(data, descriptor)

    @property
    def all_sent(self) -> bool:
        return self._channel is not None and self._channel.all_sent

    def take_file(self, shared: messages.SharedFile) -> int | None:
        return self._channel.connection.take_file(self.agent_pid or 0, shared.handle) if self._channel else None

    def cut_off(self) -> None:
        """Hear no more from it. An agent that finds its connection closed starts no other test."""
        self._is_cut_off = True
        if self._channel:
            self._channel.close()
            self._channel = None

    def read(self, ready: Container[int]) -> list[Any]:
        """All that the agent has said so far. If `exit` is set afterwards, it has said no more than that."""
        if self.keeper and not self.keeper.lost and self.keeper.fileno() in ready:
            for event in self.keeper.read():
                self._hear_keeper(event)
        arrived, self._inbox, self.has_unread = self._inbox, [], False
        if self._channel and self._channel.is_open:
            if not self._channel.all_sent:
                self._channel.flush()
            arrived += self._channel.read()
        return arrived

    def fail_to_start(self, exit: ExitStatus, last_words: Collection[Any] = ()) -> None:
        """Its template has ended."""
        self.exit, self.template, self.has_unread = exit, None, True
        self._inbox += last_words

    def _hear_keeper(self, event: object) -> None:
        match event:
            case keepers.Started():
                self.pid = event.pid
            case keepers.StartFailed():
                self.exit = ExitStatus(None, f"could not be started: {event.reason}", event.errno, left_nothing=True)
            case keepers.Exited():
                self.exit = ExitStatus(event.status, cpu=event.cpu, left_nothing=event.left_nothing)
            case keepers.CleanupsEnded():
                self.cleanup_failures = event.failures
            case keepers.KeeperLost():
                self.exit = self.exit or ExitStatus(None, "lost its keeper, which was killed")

    # Its tree.

    def tree(self, spare: Collection[Identity] = ()) -> list[ProcessInfo]:
        """The live processes that it has led to, itself included, but for `spare` and their descendants.

        A template that is still importing stands for the process that is to be forked from it.
        """
        if self.keeper is None:
            return self.template.tree() if self.template else []
        found = self.keeper.tree()
        spared = {each.pid for each in processes.families(found, lambda each: each.identity in spare)} if spare else ()
        return [each for each in found if each.pid not in spared]

    @property
    def runner_pid(self) -> int | None:
        """Of the process that runs the tests, or the command."""
        if self.keeper is None and self.template:
            return self.template.runner_pid
        return self.agent_pid if self.token else self.pid

    def runner(self) -> ProcessInfo | None:
        return next((each for each in self.tree() if each.pid == self.runner_pid), None)
