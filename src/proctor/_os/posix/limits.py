"""Resource limits for a child alone."""

import resource
from collections.abc import Mapping
from typing import Any


def with_limits(options: Mapping[str, Any], limits: Mapping[int, tuple[int, int]]) -> dict[str, Any]:
    """`options` are for `subprocess.Popen`."""

    def prepare() -> None:
        for kind, values in limits.items():
            resource.setrlimit(kind, values)
        if theirs := options.get("preexec_fn"):
            theirs()

    return {**options, "preexec_fn": prepare}
