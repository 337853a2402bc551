"""What the Windows back end lacks."""

from collections.abc import Iterator

from ..capability import Capability

STACK_ADVICE = "It must be built for the same architecture as Python"


def facilities() -> Iterator[Capability]:
    yield Capability("containment", True, "a Job Object holds every process, however it detaches")
    yield Capability("forking", False, "--isolate starts each process afresh")
    yield Capability("signals", False, "a process is ended without TERM, and so is a test that is stuck in a lock")
    yield Capability("CPU waits", False, "a starved process looks blocked or spinning")
