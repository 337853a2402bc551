"""Arranges that a process's stack can be read when it has crashed, or when it may not be traced."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal

from .link import Link, out_of_the_way

STACK_SIGNAL = signal.SIGRTMAX - 3  # a number that nothing else is likely to use


class Evidence:
    def __init__(self, link: Link) -> None:
        self._catching = False
        self._stderr = out_of_the_way(os.dup(2))
        try:
            self._file = out_of_the_way(os.memfd_create("proctor-stacks"))
        except (AttributeError, OSError):
            self._file = self._stderr
        else:
            link.send_file("stacks", self._file)
        faulthandler.register(STACK_SIGNAL, file=self._file)
        os.register_at_fork(after_in_child=self._leave_to_parent)

    def catch_fatal_signals(self, begin: bool = False) -> None:
        """Send faulthandler's dumps to the supervisor. Without `begin`, only if that was begun earlier."""
        self._catching = self._catching or begin
        if self._catching:
            with contextlib.suppress(OSError, ValueError):
                faulthandler.enable(file=self._file)

    def _leave_to_parent(self) -> None:
        """A forked child's crash is not this process's."""
        self._file = self._stderr
        if faulthandler.is_enabled():
            self.catch_fatal_signals()
