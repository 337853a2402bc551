"""The supervisor's side of a template: a process that has done the slow imports, and forks others on request."""

import contextlib
import os
from collections.abc import Container

from msgspec import Struct

from proctor._os.keepers import Keeper, Launch
from proctor._protocol import codec, commands, messages
from proctor._worker.process import ExitStatus, Process


class ForkRequest(Struct, frozen=True):
    process: Process
    launch: Launch  # without `variables`
    variables: dict[str, str]  # that are set only after the fork
    link: str


class Template:
    def __init__(self, process: Process, launch: Launch, imports: commands.BecomeTemplate, owner: object) -> None:
        self.process = process
        self.owner = owner  # the worker whose private directories or devices it has; None if it serves any
        self.obstacle = ""  # why it must not be forked
        self.waiting: list[ForkRequest] = []
        self.forks: set[Process] = set()  # their keepers descend from the template's, which must outlast them
        self._launch = launch
        self._imports = imports
        self.is_broken = False  # it has ended, or has failed to fork when asked
        self._is_ready = False
        self._refusal: list[messages.Refused] = []

    def suits(self, launch: Launch, imports: commands.BecomeTemplate) -> bool:
        """Each fork opens its own log."""

        def essentials(each: Launch) -> object:
            return each.argv, each.env, each.stdin, bool(each.stdout), each.foreground, each.cpus

        return not self.is_broken and imports == self._imports and essentials(launch) == essentials(self._launch)

    @property
    def is_idle(self) -> bool:
        return not self.waiting and not self.forks

    def request(self, request: ForkRequest) -> None:
        request.process.template = self.process
        self.waiting.append(request)
        self._serve()

    def forget(self, process: Process) -> None:
        """A fork that never came shows that the template is stuck, as when it has been stopped."""
        self.is_broken = self.is_broken or (process in self.forks and process.pid is None)
        self.forks.discard(process)
        self.waiting = [each for each in self.waiting if each.process is not process]

    def poll(self, ready: Container[int]) -> None:
        for message in self.process.read(ready):
            match message:
                case messages.Hello():
                    self.process.send(self._imports)
                case messages.TemplateReady(obstacle):
                    self._is_ready, self.obstacle = not obstacle, obstacle
                case messages.Refused():
                    self._refusal = [message]
        self.is_broken = self.is_broken or self.process.exit is not None
        self._serve()

    def _serve(self) -> None:
        while self.waiting and (self._is_ready or self.process.exit):
            request = self.waiting.pop(0)
            if exit := self.process.exit:
                request.process.fail_to_start(ExitStatus(exit.status, exit.trouble, exit.errno), self._refusal)
                continue
            request.process.keeper, line = Keeper.for_fork()
            self.forks.add(request.process)
            fork = commands.Fork(request.link, request.variables, request.launch.stdout, request.launch.foreground)
            with contextlib.suppress(OSError):  # then the keeper never comes, and is reported as lost
                self.process.send_with_file(codec.encode(fork), line)
            os.close(line)
