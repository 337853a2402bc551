"""Starts pytest's interpreter before the supervisor's own imports, on the guess that no option will change it."""

from __future__ import annotations

import os
import sys

from proctor._os.keepers import Keeper, Launch
from proctor._os.sockets import Listener
from proctor._protocol import LINK_VARIABLE

_BOOT = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "_agent", "boot.py")


class EarlyProcess:
    """It imports pytest and then waits. No code of the user's runs in it until it is told to start."""

    def __init__(self) -> None:
        env = {**os.environ, "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or new_hash_seed()}
        argv = agent_argv(None, "pytest")
        self.launch = Launch(argv=argv, env=env, stdin=True, stdout="", stderr="", foreground=True, cpus=())
        self.listener = Listener()
        self.token = new_token()
        self.keeper = Keeper()
        self.keeper.start(with_variables(self.launch, link_variable(self.token, self.listener)))


_waiting: list[EarlyProcess] = []


def start() -> None:
    _waiting.append(EarlyProcess())


def take() -> EarlyProcess | None:
    return _waiting.pop() if _waiting else None


def discard() -> None:
    """End the early process, if no engine has taken it."""
    if early := take():
        import time

        early.keeper.dismiss()
        while not early.keeper.is_gone():
            time.sleep(0.002)
        early.listener.close()


def new_token() -> str:
    return os.urandom(12).hex()


def new_hash_seed() -> str:
    return str(int.from_bytes(os.urandom(4), "little") or 1)


def link_variable(token: str, listener: Listener) -> dict[str, str]:
    return {LINK_VARIABLE: f"{token} {listener.address}"}


def with_variables(launch: Launch, variables: dict[str, str]) -> Launch:
    return launch.replace(env=launch.env | variables)


def agent_argv(python: str | None, runner: str) -> list[str]:
    """`python -m proctor` stands for `python -m pytest`: with its flags, and the working directory on `sys.path`."""
    as_module = getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", "") == "proctor.__main__"
    flags: list[str] = []
    if python is None and as_module:
        import subprocess

        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    return [
        python or sys.executable,
        *flags,
        _BOOT,
        runner,
        "module" if as_module or runner == "unittest" else "script",
    ]


def is_agent(command: list[str]) -> bool:
    return _BOOT in command
