"""`--ulimit`: the soft resource limits of the tests' process, which its children inherit."""

from __future__ import annotations

import contextlib

from .base import Context

NAMES = ("as", "data", "fsize", "memlock", "nofile", "nproc", "stack")
UNLIMITED = -1  # as a value to set: as high as the hard limit allows


def current() -> dict[str, int]:
    """This process's soft limits, with UNLIMITED where there is none. Empty on a system without limits."""
    found = {}
    with contextlib.suppress(ImportError):
        import resource

        for name in NAMES:
            if (number := getattr(resource, f"RLIMIT_{name.upper()}", None)) is not None:
                soft = resource.getrlimit(number)[0]
                found[name] = UNLIMITED if soft == resource.RLIM_INFINITY else soft
    return found


def start(limits: dict[str, int], context: Context) -> None:
    for name, value in limits.items():
        if name not in current():
            raise ValueError(f"--ulimit {name}: this system has no such limit")
        import resource

        number = getattr(resource, f"RLIMIT_{name.upper()}")
        hard = resource.getrlimit(number)[1]
        try:
            resource.setrlimit(number, (hard if value == UNLIMITED else value, hard))
        except (OSError, ValueError, OverflowError):
            raise ValueError(f"--ulimit {name}={value}: the system refuses it; the hard limit is {hard}") from None
