"""The supervisor's own signals. Ctrl-Break, which CI runners send after Ctrl-C, stands for TERM."""

import signal

from . import api


class SignalSource:
    def __init__(self) -> None:
        self._event: int = api.CreateEvent(None, True, False, None)
        self._received: list[int] = []
        watched = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
        self._handlers = {number: signal.signal(number, self._note) for number in watched}

    def _note(self, number: int, frame: object) -> None:
        self._received.append(signal.SIGINT if number == signal.SIGINT else signal.SIGTERM)
        api.SetEvent(self._event)

    def fileno(self) -> int:
        return self._event

    def close(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        api.CloseHandle(self._event)

    def was_suspended(self) -> bool:
        return False

    def next(self, running: list[int]) -> tuple[int, bool] | None:
        """A Ctrl-C always comes through the console, and has reached the tests too."""
        api.ResetEvent(self._event)
        if not self._received:
            return None
        number = self._received.pop(0)
        return int(number), number == signal.SIGINT
