"""What this machine offers, within the limits of proctor's cgroup."""

import os
from collections.abc import Iterator

from . import procfs

_CGROUPS = "/sys/fs/cgroup"


def _control_files(controller: str, name: str) -> Iterator[list[str]]:
    """The words of a control file in this process's cgroup and in each above it. The unified hierarchy is ""."""
    for line in procfs.read("/proc/self/cgroup").decode(errors="replace").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            parts = [part for part in path.split("/") if part]
            for depth in range(len(parts), -1, -1):
                if words := procfs.read(os.path.join(_CGROUPS, controller, *parts[:depth], name)).decode().split():
                    yield words


def allowed_cpus() -> list[int]:
    """Empty where the system has no CPU affinity."""
    return sorted(os.sched_getaffinity(0))


def usable_cpus() -> int:
    """The whole CPUs that affinity and a container's quota leave, and at least one."""
    quotas = [words for words in _control_files("", "cpu.max") if words[0] != "max"]
    old_style = zip(_control_files("cpu", "cpu.cfs_quota_us"), _control_files("cpu", "cpu.cfs_period_us"), strict=False)
    quotas += [quota + period for quota, period in old_style if quota != ["-1"]]
    return max(1, min([len(allowed_cpus()), *(int(quota) // int(period) for quota, period in quotas)]))


def usable_memory() -> int:
    limits = [*_control_files("", "memory.max"), *_control_files("memory", "memory.limit_in_bytes")]
    return min([os.sysconf("SC_PHYS_PAGES") * procfs.PAGE, *(int(words[0]) for words in limits if words[0] != "max")])


def oom_kills() -> int | None:
    """How many processes the out-of-memory killer has ended: in proctor's cgroup, or else on the whole machine."""
    for words in (*_control_files("", "memory.events"), *_control_files("memory", "memory.oom_control")):
        if "oom_kill" in words:
            return int(words[words.index("oom_kill") + 1])
    return procfs.number_after(b"\noom_kill ", "/proc/vmstat")


def cpu_stall_seconds() -> float | None:
    """For how long, so far, some process has been waiting for a CPU."""
    microseconds = procfs.number_after(b"total=", "/proc/pressure/cpu")
    return None if microseconds is None else microseconds / 1e6


def load() -> float:
    return os.getloadavg()[0]


def ephemeral_ports() -> range:
    """Those that the system hands out to a socket that names none."""
    low, high = map(int, procfs.read("/proc/sys/net/ipv4/ip_local_port_range").split() or (32768, 60999))
    return range(low, high + 1)


def amd_gpus() -> list[str]:
    """The names of the GPUs that ROCm's kernel driver lets this user open, in the order of its runtime."""
    nodes, names = "/sys/class/kfd/kfd/topology/nodes", []
    for node in sorted(procfs.numbered(nodes)):
        minor = procfs.number_after(b"drm_render_minor ", f"{nodes}/{node}/properties")  # 0 for a CPU
        if minor and os.access(f"/dev/dri/renderD{minor}", os.R_OK | os.W_OK):
            names.append(f"AMD {procfs.read(f'{nodes}/{node}/name').decode(errors='replace')}".strip())
    return names
