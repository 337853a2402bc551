"""`port`: the test binds a fixed port, which an earlier run or another program still holds."""

from collections.abc import Iterable

from proctor._diagnose.causes.base import Cause, Clues, Probe
from proctor._diagnose.setup import Condition


class Port(Cause):
    name = "port"
    caveat = (
        "What holds the port has not been found. After a connection closes, the system keeps its port in TIME_WAIT for"
        " about a minute, unless the server sets SO_REUSEADDR. Binding port 0 avoids both."
    )
    left_over = True

    def to_pass(self, clues: Clues) -> Iterable[Probe]:
        ports = clues.experiments.noted("port")
        words = f"with a free port in place of port {', '.join(ports)}"
        return clues.probes([Condition("port", words, experiment={"ports": list(map(int, ports))})] if ports else [])
