"""The template: a process that has done the slow imports, and forks a fresh process on request."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._os import inside
from .._protocol import commands, messages
from . import garbage
from .agent import preload
from .link import Link

_WORKER_VARIABLE = "PYTEST_XDIST_WORKER"


def serve(link: Link, command: commands.BecomeTemplate, warm_up: Callable[[Sequence[str]], None]) -> str:
    """Fork whenever the supervisor asks. Returns only in a new process, with what it needs for a link of its own."""
    obstacle = _import_all(command, warm_up) or inside.obstacle_to_fork([link.fileno()])
    sys.stdout.flush()
    sys.stderr.flush()
    link.send(messages.TemplateReady(obstacle))
    while True:
        with contextlib.suppress(KeyboardInterrupt):  # the terminal's, which is meant for the tests
            fork = link.receive(commands.Fork)
            if (line := link.take_file()) is not None and inside.fork_under_keeper(line, fork.log, fork.foreground):
                break
    link.close()
    os.environ.update(fork.environment)
    garbage.set_aside(for_good=command.stays_frozen)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # Python's own generator does this by itself
    return str(fork.link)


def _import_all(command: commands.BecomeTemplate, warm_up: Callable[[Sequence[str]], None]) -> str:
    """Returns why a fork would not be as good as a fresh process, if that is so."""
    from . import libraries

    before = set(sys.modules)
    with _noting_worker_variables() as read:
        warm_up([name for name in command.plugins if not command.outlasts_edits or libraries.is_installed(name)])
        preload(command.preload, command.sys_path)
        libraries.import_guesses(command.optional)
    if command.outlasts_edits and (own := sorted(filter(libraries.is_suites_own, sys.modules.keys() - before))):
        return f"an installed library has loaded the project's own {own[0]}"
    return f"a module read {read[0]} as it was imported" if read else ""


@contextlib.contextmanager
def _noting_worker_variables() -> Iterator[list[str]]:
    """Note each look at a variable that a worker has and the template has not, since the answer was wrong."""
    read: list[str] = []
    environ: Any = os.environ
    usual = type(environ)

    def look_up(self: Any, name: str) -> Any:
        try:
            return usual.__getitem__(self, name)
        except KeyError:
            if name.startswith(_WORKER_VARIABLE):
                read.append(name)
            raise

    environ.__class__ = type(usual.__name__, (usual,), {"__getitem__": look_up})
    try:
        yield read
    finally:
        environ.__class__ = usual
