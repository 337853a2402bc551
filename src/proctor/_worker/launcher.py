"""Starts processes, directly or from a template, and owns every keeper until it is gone."""

import time
from collections.abc import Container

from proctor._os import CAN_FORK, keepers, processes
from proctor._os.keepers import Keeper, Launch
from proctor._os.sockets import Listener
from proctor._protocol import LINK_VARIABLE, commands, messages
from proctor._worker import early
from proctor._worker.channel import Channel
from proctor._worker.process import ExitStatus, Process
from proctor._worker.template import ForkRequest, Template

_MOST_IDLE_TEMPLATES = 4  # that are kept from one job to the next
_KEEPER_PATIENCE = 15.0  # seconds for a keeper to end its tree and leave
_ORPHAN_GRACE = 1.0  # seconds, for what a killed keeper has let go


class Launcher:
    def __init__(self) -> None:
        started = early.take()
        keepers.adopt_orphans()
        self.fork_obstacle = ""  # why the latest template could not be forked
        self._listener = started.listener if started else Listener()
        self._unidentified: list[Channel] = []
        self._agents: dict[str, Process] = {}  # by token
        self._spare: tuple[Launch, Process] | None = None  # an agent that was started before it was needed
        self._templates: list[Template] = []
        self._keepers: dict[Keeper, str] = {}  # all that are not dismissed, each with the directory that it guards
        self._idle: list[Keeper] = []
        self._leaving: list[Keeper] = []
        if started:
            self._spare = started.launch, self._new_agent(started.token)
            self._spare[1].keeper, self._keepers[started.keeper] = started.keeper, ""

    # Starting.

    @property
    def early_hash_seed(self) -> str | None:
        """The one that a job must have if the process that was started early is to serve it."""
        return self._spare[0].env["PYTHONHASHSEED"] if self._spare else None

    def start_command(self, launch: Launch, copies: int = 1) -> Process:
        process = Process()
        self._spawn(process, launch)
        for _ in range(copies - 1):
            if process.keeper:
                process.keeper.start(launch)
        return process

    def start_agent(self, launch: Launch) -> Process:
        if self._spare and self._spare[0] == launch:
            process, self._spare = self._spare[1], None
            return process
        self.discard_spare()
        process = self._new_agent(early.new_token())
        self._spawn(process, launch)
        return process

    def start_spare(self, launch: Launch) -> None:
        """An agent that the next `start_agent` or template is likely to want, so that its imports overlap others'."""
        self._spare = launch, self.start_agent(launch)

    def fork_agent(
        self, launch: Launch, variables: dict[str, str], imports: commands.BecomeTemplate, owner: object
    ) -> Process:
        """`Process.template` is None afterwards if it had to be started directly."""
        if (template := self.template_for(launch, imports, owner)) is None:
            return self.start_agent(early.with_variables(launch, variables))
        process = self._new_agent(early.new_token())
        link = early.link_variable(process.token, self._listener)[LINK_VARIABLE]
        template.request(ForkRequest(process, launch, variables, link))
        return process

    def template_for(self, launch: Launch, imports: commands.BecomeTemplate, owner: object) -> Template | None:
        """One is started unless there is one that suits. None where forking is not possible."""
        if not CAN_FORK or self.fork_obstacle:
            return None
        template = next((each for each in self._templates if each.suits(launch, imports)), None)
        if template is None:
            self._retire([each for each in self._templates if owner is not None and each.owner == owner])
            self._templates.append(template := Template(self.start_agent(launch), launch, imports, owner))
        return template

    def guard_directory(self, process: Process, directory: str) -> None:
        """Have the process's keeper remove it, should the supervisor be killed."""
        if process.keeper and self._keepers.get(process.keeper) != directory:
            self._keepers[process.keeper] = directory
            process.keeper.remove_at_exit(directory)

    def _new_agent(self, token: str) -> Process:
        process = self._agents[token] = Process(token)
        return process

    def _spawn(self, process: Process, launch: Launch) -> None:
        while self._idle and self._idle[-1].read():  # an idle keeper has nothing to say, unless it was killed
            self._dismiss(self._idle.pop())
        try:
            process.keeper, process.template = self._idle.pop() if self._idle else Keeper(), None
        except OSError as error:
            trouble = f"could not be started: {error.strerror}"
            process.fail_to_start(ExitStatus(None, trouble, error.errno or 1, left_nothing=True))
            return
        self._keepers.setdefault(process.keeper, "")
        link = early.link_variable(process.token, self._listener) if process.token else None
        process.keeper.start(early.with_variables(launch, link) if link else launch)

    # Waiting.

    @property
    def has_unread(self) -> bool:
        return any(template.process.has_unread for template in self._templates)

    def readers(self) -> list[int]:
        found = [self._listener.fileno(), *(channel.connection.fileno() for channel in self._unidentified)]
        return found + [each for template in self._templates for each in template.process.readers()]

    def poll(self, ready: Container[int]) -> None:
        """Call it before any process is read, so that an agent's last words are never behind the news of its exit."""
        while self._listener.fileno() in ready and (connection := self._listener.accept()):
            self._unidentified.append(Channel(connection))
        if self._unidentified:
            self._unidentified = [channel for channel in self._unidentified if not self._identify(channel)]
        for template in self._templates:
            template.poll(ready)
            self.fork_obstacle = self.fork_obstacle or template.obstacle
            while template.obstacle and template.waiting:
                request = template.waiting.pop(0)
                self._spawn(request.process, early.with_variables(request.launch, request.variables))
        if self._templates:
            self._retire([each for each in self._templates if each.obstacle or each.is_broken])
        if self._leaving:
            self._leaving = [keeper for keeper in self._leaving if not keeper.is_gone()]

    def _identify(self, channel: Channel) -> bool:
        """Returns whether the channel has been dealt with."""
        arrived = channel.read()
        if arrived and isinstance(arrived[0], messages.Hello) and arrived[0].token in self._agents:
            self._agents[arrived[0].token].connect(channel, arrived)
        elif arrived or not channel.is_open:
            channel.close()
        else:
            return False
        return True

    # Ending.

    def release(self, process: Process, is_empty: bool) -> None:
        """Take back a process's keeper. Unless its tree `is_empty`, the keeper is dismissed, and ends what is left."""
        process.cut_off()
        self._agents.pop(process.token, None)
        for template in self._templates:
            template.forget(process)
        if keeper := process.keeper:
            if is_empty and process.exit and process.template is None and not keeper.lost:
                self._idle.append(keeper)
            else:
                self._dismiss(keeper)

    def discard_spare(self) -> None:
        if self._spare:
            process, self._spare = self._spare[1], None
            self.release(process, is_empty=False)

    def end_job(self, keep_templates: bool) -> None:
        self.discard_spare()
        self.fork_obstacle = self.fork_obstacle if keep_templates else ""
        self._retire(self._templates[: -_MOST_IDLE_TEMPLATES if keep_templates else None])

    def _retire(self, templates: list[Template]) -> None:
        for template in templates:
            if template.is_idle:
                self._templates.remove(template)
                self.release(template.process, is_empty=False)

    def _dismiss(self, keeper: Keeper) -> None:
        self._keepers.pop(keeper, None)
        keeper.dismiss()
        self._leaving.append(keeper)

    def end_everything(self) -> None:
        """Returns when no process is left. The launcher can be used again afterwards."""
        for process in self._agents.values():
            process.cut_off()
        forked = [process.keeper for template in self._templates for process in template.forks if process.keeper]
        for keeper in {*forked, *self._keepers}:
            self._dismiss(keeper)
        self._agents, self._spare, self._templates, self._idle = {}, None, [], []
        self.wait_for_dismissed()
        for pause in processes.terminate(keepers.orphans, lambda: _ORPHAN_GRACE):
            time.sleep(pause)

    def wait_for_dismissed(self) -> None:
        limit, pause = time.monotonic() + _KEEPER_PATIENCE, 0.0005
        while (left := [each for each in self._leaving if not each.is_gone()]) and time.monotonic() < limit:
            self._leaving = left
            time.sleep(pause)
            pause = min(pause * 1.5, 0.02)
        self._leaving = []

    def close(self) -> None:
        self.end_everything()
        for channel in self._unidentified:
            channel.close()
        self._listener.close()  # only now, or an agent that is starting would find nobody there and say so
