"""`--switch-interval`: how long a thread may keep the interpreter while another waits for it."""

from __future__ import annotations

import sys

from .base import Context


def start(microseconds: int, context: Context) -> None:
    sys.setswitchinterval(microseconds / 1e6)
