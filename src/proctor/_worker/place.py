"""Where a worker stands in its run."""

from msgspec import Struct


class Place(Struct, frozen=True):
    name: str  # "gw0", or "main"
    title: str  # in sentences: "gw0", or "pytest"
    root: str
    log: str = ""  # where its output goes, if that is its own
    writes_to_console: bool = False
    uses_gpus: bool = False
