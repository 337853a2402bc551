"""What this machine offers. A figure that the system does not keep is None."""

import os
import sys

from . import NATIVE_LINUX

if sys.platform == "linux" and NATIVE_LINUX:
    from .linux import machine as _system
else:
    from .portable import machine as _system

allowed_cpus = _system.allowed_cpus
usable_cpus = _system.usable_cpus
usable_memory = _system.usable_memory
oom_kills = _system.oom_kills
cpu_stall_seconds = _system.cpu_stall_seconds
load = _system.load
amd_gpus = _system.amd_gpus
ephemeral_ports = _system.ephemeral_ports


def description() -> str:
    """Such as "Linux 6.1 x86_64"."""
    if sys.platform == "win32":
        version = sys.getwindowsversion()
        return f"Windows {version.major}.{version.minor}.{version.build} {os.environ.get('PROCESSOR_ARCHITECTURE', '')}"
    system = os.uname()
    return f"{system.sysname} {system.release} {system.machine}"


def host() -> str:
    if sys.platform == "win32":
        import socket

        return socket.gethostname()
    return os.uname().nodename
