"""Which of Linux's facilities this kernel has."""

import os
from collections.abc import Iterator

from ..capability import Capability, either
from . import machine, processes, procfs
from .inside import YAMA

_CAP_SYS_PTRACE = 19
STACK_ADVICE = "In a container, allow ptrace"


def facilities() -> Iterator[Capability]:
    yield Capability("containment", True, "a subreaper finds every process, however it detaches")
    if (pidfd := processes.open_pidfd(os.getpid())) is not None:
        os.close(pidfd)
    yield either(
        "pidfd", pidfd is not None, "signals go by handle", "signals go by pid, after a check of its start time"
    )
    yield either("child lists", processes.KERNEL_LISTS_CHILDREN, "leaks are found cheaply", "all of /proc is scanned")
    scope = procfs.read(YAMA).strip().decode() or "0"
    yield either(
        "tracing",
        scope == "0" or (scope != "3" and _may_trace_anything()),
        "Yama does not hide the stacks of the processes that tests start",
        f"Yama's scope {scope} hides the stacks of the processes that tests start. "
        + ("Only a reboot lifts it" if scope == "3" else "Run `sudo sysctl kernel.yama.ptrace_scope=0`"),
    )
    schedstat = bool(procfs.read("/proc/self/schedstat"))
    yield either("schedstat", schedstat, "starved is told from spinning", "a starved process looks blocked or spinning")
    pressure = machine.cpu_stall_seconds() is not None
    yield either("CPU pressure", pressure, "it is drawn on the timeline", "it is not recorded")
    counted = machine.oom_kills() is not None
    yield either("OOM count", counted, "an out-of-memory kill is recognised", "SIGKILL only gets a hint")


def _may_trace_anything() -> bool:
    """Root in a container usually may not."""
    effective = procfs.read("/proc/self/status").partition(b"CapEff:")[2].split()[:1]
    return any(int(word, 16) >> _CAP_SYS_PTRACE & 1 for word in effective)
