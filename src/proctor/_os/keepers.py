"""Keepers, as their owner sees them. `keeper.py` is the keeper itself."""

from __future__ import annotations

import os
import sys

from . import NATIVE_LINUX, processes, sockets
from . import keeper_messages as messages
from .keeper_messages import CleanupsEnded as CleanupsEnded
from .keeper_messages import Exited as Exited
from .keeper_messages import KeeperLost as KeeperLost
from .keeper_messages import Launch as Launch
from .keeper_messages import Started as Started
from .keeper_messages import StartFailed as StartFailed
from .process_info import Identity, ProcessInfo, families
from .real import Real

if sys.platform == "win32":
    from .windows import containment as _system
elif sys.platform == "linux" and NATIVE_LINUX:
    from .linux import containment as _system
else:
    from .portable import containment as _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from .record import Record

KeeperEvent = Started | StartFailed | Exited | CleanupsEnded | KeeperLost

_SEND_PATIENCE = 30.0  # seconds for a keeper on a starved machine to take a message that is larger than the buffer

_keepers: list[Keeper] = []  # those that have not left in good order
_inherited: set[Identity] | None = None  # children that are not ours; None until `adopt_orphans`


class Keeper:
    """Starts one process after another, or several. No method raises or blocks because the keeper is dead."""

    def _open(self) -> int:
        self.pid: int | None = None
        self.lost = False
        self._process: ProcessInfo | None = None
        self._is_child = self._dismissed = False
        self._outer_keeper = 0  # for a forked one, the pid of the template's keeper
        self._started: set[int] = set()
        self._left: Sequence[Identity] = ()
        self._follow_tree: Callable[[], list[ProcessInfo]] | None = None  # where orphans are not adopted
        self._decoder = messages.Decoder()
        self._connection, line = sockets.pair()
        self._send(_system.keeper_setup())
        return line

    def __init__(self, may_adopt: bool = True) -> None:
        """Without `may_adopt`, this process stays as it is, and does not become a subreaper."""
        line = self._open()
        try:
            self.pid = _system.spawn_keeper(processes.KEEPER_SCRIPT, line, in_supervisor=may_adopt)
        except OSError:
            self._connection.close()
            raise
        self._process = processes.find(self.pid)
        self._is_child = True
        _keepers.append(self)
        if self._process and not (NATIVE_LINUX and may_adopt):
            self._follow_tree = _system.follow_tree(self._process)
        for directory in sockets.directories:
            self.remove_at_exit(directory)

    @classmethod
    def for_fork(cls) -> tuple[Keeper, int]:
        """A keeper that a template is to fork, and the descriptor to send there, which the caller then closes."""
        keeper = cls.__new__(cls)
        _keepers.append(keeper)
        return keeper, keeper._open()

    def fileno(self) -> int:
        """Readable when `read` has something to say."""
        return self._connection.fileno()

    def start(self, launch: Launch) -> None:
        """`Started` or `StartFailed` follows."""
        if self._follow_tree is None:
            adopt_orphans()  # before the keeper has a child to lose
        self._send(launch)

    def read(self) -> list[KeeperEvent]:
        events: list[KeeperEvent] = []
        while not (self.lost or self._dismissed) and (data := self._connection.receive()) is not None:
            for message in self._decoder.feed(data):
                if isinstance(message, messages.Forked):
                    self._note_fork(message)
                elif isinstance(message, KeeperEvent):
                    events.append(message)
                if isinstance(message, Started):
                    self._started.add(message.pid)
                elif isinstance(message, Exited):
                    self._started.discard(message.pid)
                    self._left = message.left
            if not data:
                self.lost = True
                events.append(KeeperLost())
        return events

    def tree(self) -> list[ProcessInfo]:
        """All that it contains, each process after its parent. Once it is lost, what it let go."""
        if self._process is None:
            return []
        if not self.lost:
            tree = processes.descendants(self._process.pid)
            if processes.is_alive(self._process.identity):
                unseen = set(self._left) - {each.identity for each in tree}
                vouched = (processes.find(pid) for pid, start in self._left if (pid, start) in unseen)
                return [each for each in vouched if each and each.identity in unseen] + tree
        return self._let_go() if self in _keepers else []

    def wake(self) -> None:
        """In case a test has stopped its parent."""
        if self._process:
            processes.thaw(self._process)

    def add_cleanup(self, key: str, argv: list[str], env: dict[str, str], cwd: str, timeout: float) -> None:
        self._send(messages.AddCleanup(key, argv, env, cwd, timeout))

    def remove_cleanup(self, key: str) -> None:
        self._send(messages.RemoveCleanup(key))

    def run_cleanups(self) -> None:
        """`CleanupsEnded` follows. Those that are left when the line closes run too, after the tree has ended."""
        self._send(messages.RunCleanups())

    def remove_at_exit(self, directory: str) -> None:
        """Have it removed, after the tree has ended, if the owner dies without dismissing the keeper."""
        self._send(messages.RemoveAtExit(directory))

    def dismiss(self) -> None:
        """The keeper ends its tree and leaves."""
        self.read()
        self._send(messages.Dismiss())
        self._dismissed = True
        self._connection.close()

    def disown(self) -> None:
        """In a forked copy of the owner, which must not hold the line open."""
        self._dismissed, self._is_child, self._process = True, False, None
        self._connection.close()

    def is_gone(self) -> bool:
        """Ask after `dismiss`, until it is true."""
        if self._is_child and self.pid is not None:
            status = _system.reap_keeper(self.pid)
            gone = status is not None
            self._is_child = not gone
            self.lost = self.lost or bool(status)  # it was killed on its way out
        else:
            gone = self._process is None or not processes.is_alive(self._process.identity)
        if not gone:
            self.wake()
        elif not self.lost and self in _keepers:
            _keepers.remove(self)
        return gone

    def _send(self, message: Record) -> None:
        if self.lost or self._dismissed:
            return
        data, limit = memoryview(messages.encode(message)), Real.monotonic() + _SEND_PATIENCE
        try:
            while data := data[self._connection.send(data) :]:
                self.wake()
                sockets.wait([], [self.fileno()], 0.1)
                if Real.monotonic() > limit:
                    if self._process:
                        processes.kill(self._process)  # half a message has spoilt the line
                    return
        except OSError:
            pass  # `read` will find the line closed

    def _note_fork(self, message: messages.Forked) -> None:
        self.pid = message.identity[0]
        self._process = ProcessInfo(message.identity, message.ancestors[0], self.pid, 0, "", "running")
        known = {each.pid for each in _keepers}
        self._outer_keeper = next((pid for pid in message.ancestors if pid in known), 0)

    def _was_killed(self) -> bool:
        return self.lost or not (self._dismissed or self._is_alive())

    def _is_alive(self) -> bool:
        return not self.lost and self._process is not None and processes.is_alive(self._process.identity)

    def _let_go(self) -> list[ProcessInfo]:
        """A killed keeper's children move to the next subreaper: the template's keeper, or else the supervisor."""
        if self._process is None:
            return []
        if self._follow_tree:
            return self._follow_tree()
        own, tree = self._process.identity, processes.descendants(os.getpid())
        living = {each.pid: each for each in _keepers if each._is_alive()}
        heirs = {os.getpid(): set[int]()}  # each with the children that it started itself
        if self._outer_keeper in living:
            heirs[self._outer_keeper] = living[self._outer_keeper]._started

        def is_orphan(each: ProcessInfo) -> bool:
            if each.identity == own:
                return True  # it is still on its way out, with its children
            adopted = each.parent in heirs and each.pid not in heirs[each.parent]
            return adopted and each.identity[1] >= own[1] and each.identity not in (_inherited or ())

        found = families(tree, lambda each: is_orphan(each) and each.pid not in living)
        spared = {each.pid for each in families(found, lambda each: each.pid in living)}
        return [each for each in found if each.pid not in spared and each.identity != own]


def adopt_orphans() -> None:
    """Make sure that what a killed keeper lets go can be found. Only the first call does anything."""
    global _inherited
    if _inherited is None and NATIVE_LINUX:
        # A shell that replaced itself with proctor may have handed down children, which are not ours to end.
        ours = {each.pid for each in _keepers}
        tree = processes.descendants(os.getpid())
        _inherited = {each.identity for each in families(tree, lambda e: e.parent == os.getpid() and e.pid not in ours)}
        _system.adopt_orphans()


def orphans() -> list[ProcessInfo]:
    """All that killed keepers have let go."""
    found = {each.pid: each for keeper in _keepers if keeper._was_killed() for each in keeper._let_go()}
    return list(found.values())


def kill_what_is_left(keeper: Keeper) -> Iterator[float]:
    """Of a dismissed keeper that was killed, or that will not leave. Yields the seconds to sleep between looks."""
    if not keeper.is_gone() and keeper._process:
        keeper.lost = True
        processes.kill(keeper._process)
    yield from processes.terminate(keeper.tree, lambda: 0)
    limit = Real.monotonic() + processes.KILL_PATIENCE
    while not keeper.is_gone() and Real.monotonic() < limit:
        yield 0.005
    if keeper in _keepers:
        _keepers.remove(keeper)
