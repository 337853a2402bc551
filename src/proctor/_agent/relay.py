"""How a lead receives what happened in other processes, and shows what the workers are doing."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from . import wire
from .link import Link

if TYPE_CHECKING:
    from .wire import Message


class LiveView:
    """Lines below the cursor of a terminal, gone again before anything else is written."""

    def __init__(self, write: Callable[[str], None], column: Callable[[], int], width: int) -> None:
        self._write, self._column, self._width = write, column, width
        self._shown = False

    def show(self, lines: list[str]) -> None:
        if lines:
            text = "".join(f"\r\n\x1b[2m{line[: self._width - 1]}\x1b[0m" for line in lines)
            column = self._column() % self._width + 1
            self._write(f"\x1b[?7l{text}\x1b[?7h\x1b[{len(lines)}A\x1b[{column}G")  # wide characters must not wrap
            self._shown = True

    def erase(self) -> None:
        if self._shown:
            self._shown = False
            self._write("\x1b[J")


def batches(link: Link, view: LiveView | None, wants_to_stop: Callable[[], object]) -> Iterator[list[Message]]:
    """The records up to the end of the stream. Asking for more is also the lead's sign of life."""
    unpacker = wire.Unpacker()
    # Ctrl-C is for the workers. If it ends the run, the stream says so once their fixtures are down.
    handler = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        while True:
            chunk, live, ended = link.ask("more", bool(wants_to_stop()), view is not None)
            if view:
                view.erase()
            yield unpacker.feed(chunk)
            if ended:
                return
            if view:
                view.show(live)
    finally:
        signal.signal(signal.SIGINT, handler or signal.SIG_DFL)
        if view:
            view.erase()
