"""How much memory a process and its descendants use, with shared pages counted once."""

import time

from proctor._model.units import show_size
from proctor._os import machine, usage
from proctor._os.processes import ProcessInfo

_MEASURING_SHARE = 0.05  # of the time, at most, while a tree is well within its limit


class MemoryMeter:
    """Dividing shared pages takes the kernel long, so in between only the growth of the resident sizes is followed."""

    def __init__(self) -> None:
        self._shared = 0  # by how much the resident sizes overstated the tree, when it was last measured
        self._pids: list[int] = []
        self._measure_at = 0.0

    def read(self, tree: list[ProcessInfo], limit: int) -> int:
        resident = sum(map(usage.resident_memory, tree))
        if len(tree) < 2:
            return resident
        began, pids = time.monotonic(), [each.pid for each in tree]
        if began >= self._measure_at or pids != self._pids or 0 < limit < resident - self._shared:
            self._shared, self._pids = max(0, resident - sum(map(usage.proportional_memory, tree))), pids
            self._measure_at = began + (time.monotonic() - began) / _MEASURING_SHARE
        return resident - self._shared


def explain_kill(kills_before: int | None) -> tuple[bool, str]:
    """Of a SIGKILL that proctor did not send: whether memory is the likely cause, and a sentence on that."""
    kills = machine.oom_kills()
    if kills is None or kills_before is None:
        return False, "proctor did not send this SIGKILL; the out-of-memory killer is the usual sender"
    if kills > kills_before:
        limit = show_size(machine.usable_memory())
        return True, f"likely out of memory: the out-of-memory killer struck while it ran (the limit is {limit})"
    return False, "proctor did not send this SIGKILL, and the kernel counts no out-of-memory kill"
