"""What this machine offers. A figure that the system does not keep is None."""

import os

from .linux import machine as _system

allowed_cpus = _system.allowed_cpus
usable_cpus = _system.usable_cpus
usable_memory = _system.usable_memory
oom_kills = _system.oom_kills
cpu_stall_seconds = _system.cpu_stall_seconds
load = _system.load
amd_gpus = _system.amd_gpus


def description() -> str:
    """Such as "Linux 6.1 x86_64"."""
    system = os.uname()
    return f"{system.sysname} {system.release} {system.machine}"


def host() -> str:
    return os.uname().nodename
