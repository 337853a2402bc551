"""What proctor means by each signal."""

from __future__ import annotations

import os
import signal

from ..process_info import ProcessInfo
from ..real import Real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

SIGNAL_MASK = sorted(map(int, signal.pthread_sigmask(signal.SIG_BLOCK, [])))  # from before proctor blocked any

_WATCHED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)


def watched_signals() -> list[int]:
    """By the supervisor. One that was ignored at the start, as under nohup, stays ignored."""
    return [signal.SIGCONT, *(each for each in _WATCHED if signal.getsignal(each) != signal.SIG_IGN)]


class Control:
    """The back end says how a signal is sent safely, and which two it can spare."""

    def __init__(
        self, send: Callable[..., None], descendants: Callable[[int], list[ProcessInfo]], interrupt: int, stack: int
    ) -> None:
        self._send, self._descendants = send, descendants
        self.interrupt_signal, self.stack_signal = interrupt, stack

    def ask_to_end(self, process: ProcessInfo) -> None:
        self._send(process, signal.SIGTERM, signal.SIGCONT)

    def kill(self, process: ProcessInfo) -> None:
        self._send(process, signal.SIGKILL)

    def freeze(self, process: ProcessInfo) -> None:
        self._send(process, signal.SIGSTOP)

    def thaw(self, process: ProcessInfo) -> None:
        self._send(process, signal.SIGCONT)

    def interrupt(self, process: ProcessInfo) -> None:
        """Make the handler given to `inside.on_interrupt` run in its main thread."""
        self._send(process, self.interrupt_signal)

    def request_stack(self, process: ProcessInfo) -> None:
        """Make it dump its stacks into the file given to `inside.dump_stacks_on_request`."""
        self._send(process, self.stack_signal)

    def shares_terminal(self, process: ProcessInfo) -> bool:
        """Whether it is in proctor's own process group, so that the terminal's Ctrl-C reaches it."""
        return process.group == os.getpgrp()

    def send_ctrl_c(self, process: ProcessInfo, whole_group: bool) -> None:
        if whole_group and not self.shares_terminal(process):
            self._send_to_groups({process.group}, signal.SIGINT)
        else:
            self._send(process, signal.SIGINT)

    def suspend(self, running: list[int]) -> None:
        """Ctrl-Z: stop the groups of the `running` pids, which the terminal does not reach, and then this process."""
        groups = {each.group for each in self._descendants(Real.getpid()) if each.pid in running} - {os.getpgrp()}
        self._send_to_groups(groups, signal.SIGTSTP)
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
        signal.raise_signal(signal.SIGTSTP)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])  # here it stands until it is continued
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGTSTP, handler)
        self._send_to_groups(groups, signal.SIGCONT)

    def _send_to_groups(self, groups: set[int], number: int) -> None:
        for each in self._descendants(Real.getpid()):
            if each.group in groups:
                self._send(each, number)

    def crash_name(self, status: int) -> str | None:
        """What killed a process that ended with this status. None for an ordinary exit."""
        if status >= 0:
            return None
        try:
            return signal.Signals(-status).name
        except ValueError:
            return f"SIG{-status}"
