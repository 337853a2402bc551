"""What an agent does to its own process."""

import os
import sys
from collections.abc import Callable, Collection

from . import NATIVE_LINUX

if sys.platform == "win32":
    from .windows import inside as _system
elif sys.platform == "linux" and NATIVE_LINUX:
    from .linux import inside as _system
else:
    from .portable import inside as _system

on_interrupt = _system.on_interrupt
dump_stacks_on_request = _system.dump_stacks_on_request
allow_tracing_by = _system.allow_tracing_by
anonymous_file = _system.anonymous_file
out_of_the_way = _system.out_of_the_way
own_memory = _system.own_memory
own_cpu_times = _system.own_cpu_times
stdout_is_closed = _system.stdout_is_closed


def after_fork(action: Callable[[], None]) -> None:
    """Have it run in each forked copy of this process."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=action)


def obstacle_to_fork(ignore: Collection[int]) -> str:
    """Why this process must not serve as a template, or nothing. `ignore` are descriptors."""
    if sys.platform == "linux" and NATIVE_LINUX:
        from . import forking

        return forking.obstacle_to_fork(ignore)
    return "this back end does not fork"


def fork_under_keeper(line: int, log: str, foreground: bool) -> bool:
    """Fork a keeper that talks on `line`, and below it a new process. True in the new process. Closes `line`."""
    if sys.platform == "linux" and NATIVE_LINUX:
        from . import forking

        return forking.fork_under_keeper(line, log, foreground)
    raise OSError(obstacle_to_fork(()))
