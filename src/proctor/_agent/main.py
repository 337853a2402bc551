"""An agent from start to exit: connect, wait for `Start`, run one session, and say that it finished."""

from __future__ import annotations

import contextlib
import errno
import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from typing import Any, Protocol

from .._protocol import LINK_VARIABLE, commands, messages
from . import bridge, template
from .agent import Agent, CannotRun
from .link import Link
from .variables import Variables

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class Runner(Protocol):
    """What the module `RUNNER_runner.main` offers."""

    def warm_up(self, plugins: Sequence[str]) -> None:
        """Import what every session will need, ahead of a fork."""

    def run(self, agent: Agent, style: str) -> int:
        """Run one whole session as `agent.start` says, and return its status."""


def main(runner_name: str, style: str) -> int:
    link = Link(os.environ.pop(LINK_VARIABLE))
    variables = Variables()
    try:
        runner = _import_runner(runner_name)
        command: Any = link.receive(commands.Start, commands.BecomeTemplate)
        if isinstance(command, commands.BecomeTemplate):
            link = Link(template.serve(link, command, runner.warm_up))  # only its forks come back from this
            command = link.receive(commands.Start)
        agent = Agent(link, command, variables)
        bridge.attach(agent)
        agent.prepare(runner_name)
        status = _run(runner, agent, style)
    except CannotRun as error:
        link.send(messages.Refused(str(error)))
        return 4
    except KeyboardInterrupt:
        return 2
    agent.finish(status, exiting=True)
    return status


def _import_runner(name: str) -> Runner:
    try:
        module: Any = importlib.import_module(f".{name}_runner.main", __package__)
    except ImportError as error:
        raise CannotRun(f"{sys.executable} cannot run the tests: {error}") from None
    return module  # type: ignore[no-any-return]


def _run(runner: Runner, agent: Agent, style: str) -> int:
    try:
        status = int(runner.run(agent, style))
        _flush_output()
    except KeyboardInterrupt:
        return 2
    except BrokenPipeError:
        return _stop_writing(agent, messages.Stopping("interrupt", "standard output was closed", 2))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _DISK_FULL:
            return _stop_writing(agent, messages.Stopping("internal", f"the runner cannot write: {error}", 3))
        if not agent.is_finishing:
            raise
        # Some gates, such as pytest-benchmark's, fail a run by raising in a closing hook.
        traceback.print_exc()
        agent.explanation = agent.explanation or traceback.format_exception_only(error)[-1].strip()
        return 1
    return status


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, ValueError):  # a test may have replaced or closed it
            stream.flush()


def _stop_writing(agent: Agent, message: messages.Stopping) -> int:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit would fail too
    agent.link.send(message)
    return message.status or 0
