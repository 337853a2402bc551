"""Marks a tree, for an owner that must not become a subreaper: a test's own process.

A process can leave its parent, its session and its environment behind, but it inherits its resource limits. Linux
has not enforced the limit on file locks since 2.4.25, so a huge random value there marks a tree and changes nothing.
"""

import os
import resource

from ..posix.marked_tree import MarkedTree
from ..process_info import ProcessInfo
from . import procfs
from .processes import started_since

Mark = tuple[int, int]  # soft and hard limit; a tree within a tree keeps the outer one's mark as its hard limit

RLIMIT_LOCKS = 10  # the resource module has no name for it
_SMALLEST_MARK = 1 << 48  # below this, a stranger might bear the same value by chance


def new_mark() -> Mark | None:
    """None where an administrator has set a low limit."""
    hard = resource.getrlimit(RLIMIT_LOCKS)[1]
    ceiling = hard if hard >= 0 else 1 << 62
    if ceiling < 2 * _SMALLEST_MARK:
        return None
    value = ceiling // 2 + int.from_bytes(os.urandom(8), "big") % (ceiling // 2)
    return value, hard if hard >= 0 else value


def marked_tree(root: ProcessInfo, mark: Mark | None) -> MarkedTree:
    def is_marked(process: ProcessInfo) -> bool:
        limits = procfs.read(f"/proc/{process.pid}/limits").partition(b"Max file locks")[2]
        return mark is not None and b"%d" % mark[0] in limits.split()[:2]

    return MarkedTree(root, started_since, is_marked)
