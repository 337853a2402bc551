"""Finding, signalling and ending processes. A signal never reaches another process that has taken over the pid."""

from __future__ import annotations

import os
import sys

from . import BACKEND, NATIVE_LINUX
from .process_info import FORKED_KEEPER
from .process_info import Identity as Identity
from .process_info import ProcessInfo as ProcessInfo
from .process_info import families as families
from .real import Real

if sys.platform == "win32":
    from .windows import processes as _system
elif sys.platform == "linux" and NATIVE_LINUX:
    from .linux import processes as _system
else:
    from .portable import processes as _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

KILL_PATIENCE = 10.0  # seconds; only a process that is stuck inside the kernel outlasts a kill for so long
_SIGNAL_PATIENCE = 0.25  # seconds
KEEPER_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "keeper_main.py")

find = _system.find
is_dying = _system.is_dying
command = _system.command
variable = _system.variable
descendants = _system.descendants
Births = _system.Births
kill = _system.control.kill
freeze = _system.control.freeze
thaw = _system.control.thaw
interrupt = _system.control.interrupt
request_stack = _system.control.request_stack
send_ctrl_c = _system.control.send_ctrl_c
shares_terminal = _system.control.shares_terminal
crash_name = _system.control.crash_name


def is_alive(identity: Identity) -> bool:
    found = find(identity[0])
    return found is not None and found.identity == identity


def await_pending_signal(pid: int) -> None:
    """For `is_dying`, which on the portable back end cannot see a fatal signal until it has taken effect."""
    limit = Real.monotonic() + (_SIGNAL_PATIENCE if BACKEND == "portable" else 0)
    while Real.monotonic() < limit and (found := find(pid)) and found.state != "sleeping":
        Real.sleep(0.005)


def ending(status: int) -> str:
    """How a process ended, in words."""
    return f"died of {crash}" if (crash := crash_name(status)) else f"exited with status {status}"


def is_helper(process: ProcessInfo) -> bool:
    """Whether it is a tracker or fork server of multiprocessing or loky, which live as long as their interpreter."""
    words = command(process.pid)
    text = " ".join(words)
    if "multiprocessing.forkserver import main" in text:
        return command(process.parent) != words  # the server's children have its command line too
    return "resource_tracker import main" in text


def is_keeper(process: ProcessInfo) -> bool:
    script = os.path.join("_os", os.path.basename(KEEPER_SCRIPT))
    return process.name == FORKED_KEEPER or any(word.endswith(script) for word in command(process.pid)[1:4])


def terminate(find: Callable[[], list[ProcessInfo]], grace: Callable[[], float]) -> Iterator[float]:
    """End what `find` finds: ask, wait for the grace period, then kill. Yields the seconds to sleep between looks.

    What starts during the grace period is not asked, since it may be the clean-up that the request set off.
    """
    begun = Real.monotonic()
    for each in find():
        _system.control.ask_to_end(each)
    pause = 0.001
    while (left := find()) and (waited := Real.monotonic() - begun) < grace() + KILL_PATIENCE:
        if waited >= grace():
            for each in left:
                kill(each)
        yield pause
        pause = min(pause * 1.5, 0.02)
