"""How `proctor.testing` reaches the run's record. It looks this module up in `sys.modules`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._os.real import Real
from .._protocol import messages
from .agent import Agent
from .link import Link
from .plain import plain

scratch: str | None = None  # a directory that lasts as long as a --private one; it may not exist yet
_link: Link | None = None


def attach(agent: Agent) -> None:
    global scratch, _link
    scratch, _link = agent.start.scratch, agent.link


def emit(what: str, **facts: str | float | None) -> None:
    if _link:
        _link.send(messages.Observed(what, Real.monotonic(), plain(facts)))


def add_cleanup(key: str, argv: Sequence[str], env: Mapping[str, str], cwd: str, timeout: float) -> bool:
    """Returns once the command is sure to run if this process dies. False in a forked copy, which has no link."""
    if _link is None or _link.forked:
        return False
    _link.send_and_wait(messages.CleanupAdded(*plain((key, list(argv), dict(env), cwd, timeout))))
    return True


def remove_cleanup(key: str) -> None:
    if _link:
        _link.send(messages.CleanupRemoved(key))
