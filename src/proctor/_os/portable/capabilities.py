"""What the portable back end lacks."""

from collections.abc import Iterator

from ..capability import Capability

STACK_ADVICE = "On macOS, py-spy needs root"


def facilities() -> Iterator[Capability]:
    escape = "no subreaper: a daemon escapes if it hides its environment and detaches before it is seen"
    yield Capability("containment", False, escape)
    yield Capability("forking", False, "--isolate starts each process afresh")
    yield Capability("CPU affinity", False, "--cpus is refused")
    yield Capability("CPU waits", False, "a starved process looks blocked or spinning")
    yield Capability("OOM count", False, "SIGKILL only gets a hint")
