"""A child process that does this one's work for it, and so must get its signals and not outlive it."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from . import processes

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_POLL = 0.2  # seconds


@contextlib.contextmanager
def delegate(argv: Sequence[str], env: Mapping[str, str], output: int | None) -> Iterator[Callable[[bool], int | None]]:
    """Gives a function that returns the child's status as a shell would, and waits for it if given True."""
    child = subprocess.Popen(argv, env=env, stdout=output, close_fds=False)

    def status(block: bool) -> int | None:
        code = child.wait() if block else child.poll()
        return 128 - code if code and code < 0 else code

    def forward(number: int, frame: object) -> None:
        if os.name == "posix":  # on Windows, Ctrl-C reaches every process of the console
            child.send_signal(number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    stack.callback(signal.signal, number, signal.signal(number, forward))
        stack.callback(child.wait)
        stack.callback(child.terminate)
        yield status


def stop_with(pid: int, clean_up: Callable[[], None]) -> None:
    """In the child: when that process has ended, clean up after it, and ask this one to stop."""

    def watch() -> None:
        if sys.platform != "win32":  # so that the main thread gets them all
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        parent = processes.find(pid)
        while parent and processes.is_alive(parent.identity):
            time.sleep(_POLL)
        clean_up()
        stop_this_process()

    threading.Thread(target=watch, daemon=True).start()


def stop_this_process() -> None:
    """From any thread: as if it had been sent TERM."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)  # os.kill would end the process at once
    else:
        os.kill(os.getpid(), signal.SIGTERM)
