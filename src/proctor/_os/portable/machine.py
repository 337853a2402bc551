"""What this machine offers, as far as psutil tells. Windows uses this too."""

import os
import sys

from .library import ask, psutil


def allowed_cpus() -> list[int]:
    """Empty where the system has no CPU affinity."""
    if sys.platform == "win32":
        return ask(os.getpid(), lambda process: process.cpu_affinity(), [])
    return []


def usable_cpus() -> int:
    # Windows lists the CPUs of one group only, which has at most 64.
    return len(allowed_cpus()) or os.cpu_count() or 1


def usable_memory() -> int:
    return psutil.virtual_memory().total


def oom_kills() -> int | None:
    return None


def cpu_stall_seconds() -> float | None:
    return None


def load() -> float:
    return os.getloadavg()[0] if hasattr(os, "getloadavg") else 0.0


def amd_gpus() -> list[str]:
    return []


def ephemeral_ports() -> range:
    return range(49152, 65536)
