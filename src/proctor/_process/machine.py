"""What this machine offers: CPUs, memory, and the kernel's help."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from proctor._agent import procfs
from proctor._model.errors import UsageError
from proctor._model.text import plural
from proctor._process import libc, stacks

_CGROUPS = Path("/sys/fs/cgroup")


class Capability(NamedTuple):
    name: str
    available: bool
    detail: str


def _control_files(controller: str, name: str) -> Iterator[list[str]]:
    """The words of a control file in this process's cgroup and in each above it. The unified hierarchy is ""."""
    for line in procfs.read("/proc/self/cgroup").decode(errors="replace").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for folder in (own, *own.parents):
                if words := procfs.read(str(_CGROUPS / controller / folder / name)).decode().split():
                    yield words


def usable_cpus() -> int:
    """The CPUs that affinity and a container's quota leave; a fraction of one does not count, but there is one."""
    quotas = [words for words in _control_files("", "cpu.max") if words[0] != "max"]
    old_style = zip(_control_files("cpu", "cpu.cfs_quota_us"), _control_files("cpu", "cpu.cfs_period_us"), strict=False)
    quotas += [quota + period for quota, period in old_style if quota != ["-1"]]
    return max(1, min([len(os.sched_getaffinity(0)), *(int(quota) // int(period) for quota, period in quotas)]))


def usable_memory() -> int:
    limits = [*_control_files("", "memory.max"), *_control_files("memory", "memory.limit_in_bytes")]
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([installed, *(int(words[0]) for words in limits if words[0] != "max")])


def choose_cpus(wanted: int | tuple[int, ...] | None) -> frozenset[int] | None:
    """The CPUs that `--cpus` means."""
    if wanted is None:
        return None
    allowed = sorted(os.sched_getaffinity(0))
    offer = f"this machine offers {plural(len(allowed), 'CPU')} ({','.join(map(str, allowed))})"
    if isinstance(wanted, int):
        if not 0 < wanted <= len(allowed):
            raise UsageError(f"--cpus {wanted}: {offer}")
        return frozenset(allowed[:wanted])
    if missing := sorted(set(wanted) - set(allowed)):
        raise UsageError(f"--cpus: there is no CPU {missing[0]}; {offer}")
    return frozenset(wanted)


def oom_kills() -> int | None:
    """How many processes the out-of-memory killer has ended, on the whole machine."""
    _, found, rest = procfs.read("/proc/vmstat").partition(b"\noom_kill ")
    return int(rest.split()[0]) if found else None


def cpu_stall_seconds() -> float | None:
    """For how long, so far, some process has been waiting for a CPU."""
    _, found, rest = procfs.read("/proc/pressure/cpu").partition(b"total=")
    return int(rest.split()[0]) / 1e6 if found else None


def _has_pidfd() -> bool:
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        return False
    return True


def _stack_trouble() -> str:
    code = "import sys; print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout
        child.stdout.readline()
        return stacks.dump(child.pid).trouble


def capabilities() -> list[Capability]:
    def one(name: str, available: bool, with_it: str, without: str) -> Capability:
        return Capability(name, available, with_it if available else without)

    own = f"/proc/self/task/{os.getpid()}"
    trouble = _stack_trouble()
    return [
        one("subreaper", libc.become_subreaper(), "orphans are found however they detach", "daemons can escape"),
        one("pidfd", _has_pidfd(), "signals go by handle", "signals go by pid, after a check of its start time"),
        one("child lists", os.path.exists(f"{own}/children"), "leaks are found cheaply", "all of /proc is scanned"),
        one(
            "stacks",
            not trouble,
            "py-spy reads any Python process, native frames too",
            f"only the test's own process shows its stack ({trouble})",
        ),
        one(
            "schedstat",
            bool(procfs.read(f"{own}/schedstat")),
            "starved is told from spinning",
            "a starved process looks blocked or spinning",
        ),
        one("CPU pressure", cpu_stall_seconds() is not None, "it is drawn on the timeline", "it is not recorded"),
        one("OOM count", oom_kills() is not None, "an out-of-memory kill is recognised", "SIGKILL only gets a hint"),
    ]
