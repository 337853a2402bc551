"""Lets the supervisor read this process's stacks after a crash, or where it may not trace the process."""

from __future__ import annotations

import contextlib
import faulthandler
import os

from .._os import inside
from .link import Link


class Stacks:
    def __init__(self, link: Link) -> None:
        self._catching = False
        self._stderr = inside.out_of_the_way(os.dup(2))
        try:
            self._file = inside.out_of_the_way(inside.anonymous_file())
        except OSError:
            self._file = self._stderr
        else:
            link.share_file("stacks", self._file)
        inside.dump_stacks_on_request(self._file)
        inside.after_fork(self._use_stderr)

    def catch_fatal_signals(self, begin: bool = False) -> None:
        """Send faulthandler's dumps to the supervisor. Without `begin`, only if that was begun earlier."""
        self._catching = self._catching or begin
        if self._catching:
            with contextlib.suppress(OSError, ValueError):
                faulthandler.enable(file=self._file)

    def _use_stderr(self) -> None:
        """A forked child's crash must not be taken for this process's."""
        self._file = self._stderr
        if faulthandler.is_enabled():
            self.catch_fatal_signals()
