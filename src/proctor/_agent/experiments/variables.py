"""`--unset-env`: removes variables from the environment."""

from __future__ import annotations

import os
import time

from .base import Context


def start(names: list[str], context: Context) -> None:
    for name in names:
        os.environ.pop(name, None)
    if "TZ" in names and hasattr(time, "tzset"):
        time.tzset()
