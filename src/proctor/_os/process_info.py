"""What every back end says about a process."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

Identity = tuple[int, int]  # a pid and its start time, which together are never reused


class ProcessInfo:
    """A process as it was at one moment. `state` is "running", "sleeping", "in the kernel" or "stopped"."""

    __slots__ = ("group", "identity", "name", "parent", "pid", "session", "state")

    def __init__(self, identity: Identity, parent: int, group: int, session: int, name: str, state: str) -> None:
        self.identity, self.pid = identity, identity[0]
        self.parent, self.group, self.session = parent, group, session
        self.name, self.state = name, state

    def __repr__(self) -> str:
        return f"<process {self.pid}: {self.name}, {self.state}>"


def families(tree: list[ProcessInfo], heads: Callable[[ProcessInfo], bool]) -> list[ProcessInfo]:
    """The members of `tree` that `heads` picks, and all below them."""
    members: dict[int, ProcessInfo] = {}
    for each in tree:
        if each.parent in members or heads(each):
            members[each.pid] = each
    return list(members.values())
