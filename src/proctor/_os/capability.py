"""One line of `proctor doctor`."""

from typing import NamedTuple


class Capability(NamedTuple):
    name: str
    available: bool
    detail: str


def either(name: str, available: bool, with_it: str, without: str) -> Capability:
    return Capability(name, available, with_it if available else without)
