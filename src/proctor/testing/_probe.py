"""Calls a probe beside the caller, so that one which hangs on a wedged server holds up nobody."""

import contextvars
import threading
from collections.abc import Callable, Coroutine

from proctor.testing._clock import now


class ProbeCall:
    def __init__(self, probe: Callable[[], object], finished: threading.Event | None = None) -> None:
        self.started = now()
        self.done = False
        self.passed = False
        self.error: BaseException | None = None
        self.finished = finished or threading.Event()
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(self._call, probe), name="proctor-probe", daemon=True).start()

    def _call(self, probe: Callable[[], object]) -> None:
        try:
            answer = probe()
            if isinstance(answer, Coroutine):  # which would count as true if it were left unawaited
                import asyncio

                answer = asyncio.run(answer)
            self.passed = bool(answer)
        except BaseException as error:
            self.error = error
        self.done = True
        self.finished.set()


def show_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def show_probe(probe: object) -> str:
    return str(getattr(probe, "__name__", None) or repr(probe))
