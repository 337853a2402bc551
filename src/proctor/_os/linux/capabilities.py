"""Which of Linux's facilities this kernel has."""

import os
from collections.abc import Iterator

from ..capability import Capability, either
from . import machine, processes, procfs
from .inside import YAMA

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
        scope == "0" or (os.geteuid() == 0 and scope != "3"),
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
