"""What every back end says about a process."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

Identity = tuple[int, int]  # a pid and its start time, which together are never reused

FORKED_KEEPER = "proctor-keeper"  # its name; its command line is the template's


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


def parents_first(members: Iterable[ProcessInfo], root: int) -> list[ProcessInfo]:
    """Put a tree in order. An orphan becomes a child of `root`, as it would below a subreaper."""
    by_pid = {each.pid: each for each in sorted(members, key=lambda each: each.identity[::-1])}
    children: dict[int, list[ProcessInfo]] = {}
    for each in by_pid.values():
        parent = by_pid.get(each.parent)
        if each.pid != root:
            if parent is None or parent.identity[1] > each.identity[1]:  # Windows keeps a dead parent's pid
                each.parent = root
            children.setdefault(each.parent, []).append(each)
    ordered, waiting = [by_pid[root]] if root in by_pid else [], children.pop(root, [])[::-1]
    while waiting:
        ordered.append(each := waiting.pop())
        waiting += children.pop(each.pid, [])[::-1]
    return ordered
