"""What not every system has. A test says `@pytest.mark.needs("fork")`, and is skipped where that is missing."""

import os
import shutil
import sys
from functools import cache

from proctor._os import BACKEND, CAN_FORK

_POSIX = sys.platform != "win32"


def _py_spy_works():
    """It needs root on macOS, and does not start under wine."""
    from proctor._os.capabilities import capabilities

    return next(each.available for each in capabilities() if each.name == "stacks")


FACILITIES = {
    "sh": ("a POSIX shell and its tools", lambda: _POSIX),
    "signals": ("POSIX signals", lambda: _POSIX),
    "fork": ("os.fork", lambda: _POSIX),
    "pty": ("pseudo-terminals", lambda: _POSIX),
    "posix files": ("POSIX's permissions, FIFOs, devices, links, locks and file names", lambda: _POSIX),
    "rlimits": ("resource limits", lambda: _POSIX),
    "linux tools": ("/proc, and Linux's commands and libraries", lambda: sys.platform == "linux"),
    "subreaper": (
        "a subreaper, or another way to follow a process that hides its environment",
        lambda: BACKEND == "linux",
    ),
    "template": ("forking from a template", lambda: CAN_FORK),
    "affinity": ("CPU affinity", lambda: BACKEND != "portable"),
    "kernel figures": ("the kernel's figures on waiting, pending signals and who sent one", lambda: BACKEND == "linux"),
    "py-spy": ("py-spy with the right to read other processes", _py_spy_works),
    "git": ("git", lambda: shutil.which("git")),
    "tmux": ("tmux", lambda: shutil.which("tmux")),
    "windows": ("Windows", lambda: not _POSIX),
    "real windows": ("Windows itself, not wine", lambda: not _POSIX and "WINEPREFIX" not in os.environ),
    "portable": ("the portable back end", lambda: BACKEND == "portable"),
}


@cache
def missing(name):
    """What the system lacks, in words; nothing if it has the facility."""
    description, is_present = FACILITIES[name]
    return "" if is_present() else description
