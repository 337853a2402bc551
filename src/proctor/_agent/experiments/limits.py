"""`--ulimit`: the soft resource limits of the tests' process, which its children inherit."""

from __future__ import annotations

from ..._os.limits import UNLIMITED as UNLIMITED
from ..._os.limits import set_soft_limit, soft_limit
from .base import Context

NAMES = ("as", "data", "fsize", "memlock", "nofile", "nproc", "stack")


def current() -> dict[str, int]:
    """Empty on a system without limits."""
    return {name: soft for name in NAMES if (soft := soft_limit(name)) is not None}


def start(limits: dict[str, int], context: Context) -> None:
    for name, value in limits.items():
        try:
            set_soft_limit(name, value)
        except ValueError as error:
            raise ValueError(f"--ulimit {name}={value}: {error}") from None
