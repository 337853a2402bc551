"""What each of proctor's signals means. The back end says how a signal is sent safely, and has the spare numbers."""

from __future__ import annotations

import os
import signal
import sys

from .. import NATIVE_LINUX
from ..process_info import ProcessInfo
from ..real import Real

if sys.platform == "linux" and NATIVE_LINUX:
    from ..linux.processes import INTERRUPT_SIGNAL, STACK_SIGNAL, descendants, send
else:
    from ..portable.processes import INTERRUPT_SIGNAL, STACK_SIGNAL, descendants, send

SIGNAL_MASK = sorted(map(int, signal.pthread_sigmask(signal.SIG_BLOCK, [])))  # from before proctor blocked any


def ask_to_end(process: ProcessInfo) -> None:
    send(process, signal.SIGTERM, signal.SIGCONT)


def kill(process: ProcessInfo) -> None:
    send(process, signal.SIGKILL)


def freeze(process: ProcessInfo) -> None:
    send(process, signal.SIGSTOP)


def thaw(process: ProcessInfo) -> None:
    send(process, signal.SIGCONT)


def interrupt(process: ProcessInfo) -> None:
    """Make the handler given to `inside.on_interrupt` run in its main thread."""
    send(process, INTERRUPT_SIGNAL)


def request_stack(process: ProcessInfo) -> None:
    """Make it dump its stacks into the file given to `inside.dump_stacks_on_request`."""
    send(process, STACK_SIGNAL)


def shares_terminal(process: ProcessInfo) -> bool:
    """Whether it is in proctor's own process group, so that the terminal's Ctrl-C reaches it."""
    return process.group == os.getpgrp()


def send_ctrl_c(process: ProcessInfo, whole_group: bool) -> None:
    if whole_group and not shares_terminal(process):
        send_to_groups({process.group}, signal.SIGINT)
    else:
        send(process, signal.SIGINT)


def send_to_groups(groups: set[int], number: int) -> None:
    """Signal each of this process's descendants that is in one of these groups."""
    for each in descendants(Real.getpid()):
        if each.group in groups:
            send(each, number)


def crash_name(status: int) -> str | None:
    """What killed a process that ended with this status. None for an ordinary exit."""
    if status >= 0:
        return None
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"SIG{-status}"
