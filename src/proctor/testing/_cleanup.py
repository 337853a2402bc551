"""`cleanup`: a command that runs whatever becomes of the test."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from proctor._os.keepers import CleanupsEnded, Keeper
from proctor.testing import _arguments
from proctor.testing._errors import CleanupWarning
from proctor.testing._keepers import dismiss, next_events, start_keeper
from proctor.testing._supervisor import bridge, emit

_PATIENCE = 30.0  # seconds beyond the command's own limit, for a keeper on a starved machine

_Command = tuple[str, list[str], dict[str, str], str, float]  # the arguments of `Keeper.add_cleanup`


@contextmanager
def cleanup(argv: _arguments.Argv, *, timeout: float = 60) -> Iterator[None]:
    """Run a command when the block ends, or when this process or proctor dies first.

    It is for containers and other things outside the process tree. It gets the environment and the working directory
    that the block began with. If it fails or outlasts `timeout`, there is a `CleanupWarning`, and proctor's run is red.
    """
    _arguments.check_seconds("timeout", timeout)
    key, owner = os.urandom(8).hex(), os.getpid()
    command = key, _arguments.checked_argv(argv), dict(os.environ), os.getcwd(), float(timeout)
    # Under proctor, a keeper of our own would be ended with this process's tree. The one above it is not.
    supervised = bridge() is not None and bridge().add_cleanup(*command)
    keeper = None if supervised else _hand_over(command)
    try:
        yield
    finally:
        if os.getpid() == owner:  # and not a forked copy
            failures = _run(keeper, command) if keeper else None
            if failures is None:
                failures = _run(_hand_over(command), command)
            if supervised:
                bridge().remove_cleanup(key)
            for failure in ["a cleanup lost its keeper, which was killed"] if failures is None else failures:
                emit("cleanup-failed", detail=failure)
                warnings.warn(failure, CleanupWarning, stacklevel=3)


def _hand_over(command: _Command) -> Keeper:
    keeper = start_keeper()
    keeper.add_cleanup(*command)
    return keeper


def _run(keeper: Keeper, command: _Command) -> list[str] | None:
    """What went wrong. None if the keeper was killed."""
    patience = command[-1] + _PATIENCE
    try:
        keeper.run_cleanups()
        return next((each.failures for each in next_events(keeper, patience) if isinstance(each, CleanupsEnded)), None)
    finally:
        dismiss(keeper, patience)
