"""How a lead receives what happened in other processes, and shows what the workers are doing."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator
from typing import Any

from .._protocol import codec, commands, messages
from .link import Link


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


def batches(link: Link, view: LiveView | None, wants_to_stop: Callable[[], object]) -> Iterator[list[Any]]:
    """The records up to the end of the stream. Asking for more also shows that the lead is not stuck."""
    decoder = codec.Decoder()
    # Ctrl-C is for the workers. If it ends the run, the stream says so once their fixtures are torn down.
    handler = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        while True:
            link.send(messages.WantsReplay(bool(wants_to_stop()), view is not None))
            answer = link.receive(commands.Replay)
            if view:
                view.erase()
            yield decoder.feed(answer.data)
            if answer.ended:
                return
            if view:
                view.show(answer.workers)
    finally:
        signal.signal(signal.SIGINT, handler or signal.SIG_DFL)
        if view:
            view.erase()
