"""What another process uses, as far as psutil tells. Windows uses this too."""

import os
import time

from ..process_info import ProcessInfo
from .library import ask

_clock_error = 0.0  # by how much psutil puts births too early: up to a second, where it counts from the time of boot


def _apparent_age(pid: int) -> float:
    return ask(pid, lambda process: time.time() - process.create_time(), 0.0)


def note_birth(pid: int) -> None:
    """The process has been started at this moment."""
    global _clock_error
    _clock_error = _apparent_age(pid)


def age(process: ProcessInfo) -> float:
    return max(0.0, _apparent_age(process.pid) - _clock_error)


def cpu_times(process: ProcessInfo) -> tuple[float, float]:
    """Seconds run. How long it has waited for a CPU is not known."""
    return ask(process.pid, lambda each: sum(each.cpu_times()[:2]), 0.0), 0.0


def resident_memory(process: ProcessInfo) -> int:
    return ask(process.pid, lambda each: each.memory_info().rss, 0)


def proportional_memory(process: ProcessInfo) -> int:
    """With shared pages divided among their users, or else left out. macOS tells neither to any user but root."""
    figures = ask(process.pid, lambda each: each.memory_full_info(), None)
    return resident_memory(process) if figures is None else int(getattr(figures, "pss", figures.uss))


def is_python(pid: int) -> bool:
    names = ask(pid, lambda each: each.cmdline()[:1], []) + ask(pid, lambda each: [each.exe()], [])
    return any(os.path.basename(name).lower().startswith("python") for name in names)


def waits_on(process: ProcessInfo, tree: list[ProcessInfo]) -> str:
    return ""
