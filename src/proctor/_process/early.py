"""Starts pytest's interpreter before the supervisor's own imports, on the guess that no option will change it."""

from __future__ import annotations

import os

from proctor._process.launch import KeeperLine, agent_argv, foreground_group, new_hash_seed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from proctor._process.launch import Launch

_waiting: list[tuple[KeeperLine, Launch]] = []


def start() -> None:
    """The process imports pytest and then waits for orders; no code of the user runs before they come."""
    argv = agent_argv(None, "pytest")
    env = {**os.environ, "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or new_hash_seed()}
    launch: Launch = {
        "program": argv[0],
        "argv": argv,
        "env": env,
        "stdin": True,
        "log": "",
        "group": foreground_group(),
        "cpus": [],
    }
    keeper = KeeperLine()
    keeper.request(launch, agent=True)
    _waiting.append((keeper, launch))


def take() -> tuple[KeeperLine, Launch] | None:
    return _waiting.pop() if _waiting else None


def discard() -> None:
    """End the early process, if no engine has taken it."""
    if found := take():
        found[0].line.close()
        os.waitpid(found[0].pid, 0)
