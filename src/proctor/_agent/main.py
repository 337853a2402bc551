"""An agent's life: connect, get ready, take orders, run, and say that it finished."""

from __future__ import annotations

import contextlib
import errno
import importlib
import os
import sys
from typing import Any, Protocol

from . import bridge, template, wire
from .link import Link
from .watch import Watch

_FULL = (errno.ENOSPC, errno.EDQUOT)


class Runner(Protocol):
    """What the module `RUNNER_runner.main` offers."""

    def warm_up(self, plugins: list[str]) -> None:
        """Import what every session will need, ahead of a fork."""

    def run(self, watch: Watch, style: str) -> int:
        """Run one whole session as `watch.orders` say, and return its status."""


def main(runner_name: str, style: str) -> int:
    address = os.environ.pop(wire.ADDRESS_VARIABLE)
    link = Link(address)
    if sys.version_info < (3, 10):  # noqa: UP036
        return _refuse(link, f"{sys.executable} is Python {sys.version.split()[0]}, and proctor needs 3.10 or later")
    try:
        runner: Any = importlib.import_module(f".{runner_name}_runner.main", __package__)
        orders = link.wait_for_orders()
    except ImportError as error:
        return _refuse(link, f"{sys.executable} cannot run the tests: {error}")
    except KeyboardInterrupt:
        return 2
    if orders["role"] == "template":
        runner.warm_up(orders["plugins"])
    if trouble := template.preload(orders["preload"], orders["sys_path"]):
        return _refuse(link, trouble)
    if orders["role"] == "template":
        template.serve(link)  # only its forks come back from this
        link = Link(address)
        orders = link.wait_for_orders()
    return _run(runner, Watch(link, orders), style)


def _refuse(link: Link, reason: str) -> int:
    link.send("refused", reason)
    return 4


def _run(runner: Runner, watch: Watch, style: str) -> int:
    bridge.attach(watch)
    try:
        status = int(runner.run(watch, style))
        with contextlib.suppress(AttributeError, ValueError):  # a test may have replaced or closed it
            sys.stdout.flush()
    except KeyboardInterrupt:
        status = 2
    except BrokenPipeError:
        status = _give_up(watch, "interrupt", "standard output was closed", 2)
    except OSError as error:
        if error.errno not in _FULL:
            raise
        status = _give_up(watch, "internal", f"the runner cannot write: {error}", 3)
    watch.link.send("finished", status)
    watch.evidence.catch_fatal_signals()
    return status


def _give_up(watch: Watch, kind: str, reason: str, status: int) -> int:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit would fail too
    watch.link.send("stopping", kind, reason, status)
    return status
