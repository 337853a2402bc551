"""Looks at a stuck or dead process from outside: who runs, who waits, and where each is."""

import time
from collections.abc import Collection, Mapping

from proctor._model.summary import Process, Stall
from proctor._model.text import plural, show_duration
from proctor._os import machine, processes, stacks, usage
from proctor._os.processes import Identity, ProcessInfo
from proctor._protocol.messages import Owned
from proctor._worker import snapshot
from proctor._worker.leaks import Leaks
from proctor._worker.snapshot import Snapshot
from proctor._worker.steps import Steps

_SHORTEST_SAMPLE = 0.1  # seconds
# The share of the time, running or wanting to, from which a tree is not blocked. Where the wanting is not known, a
# busy tree on a crowded machine shows only by its small share.
_BUSY = 0.3 if usage.KNOWS_CPU_WAITS else 0.03
_MOST_STACKS = 12


class CpuSample:
    """A first look at a tree, against which a second shows who has been running."""

    def __init__(self, tree: list[ProcessInfo]) -> None:
        self._taken = time.monotonic()
        self._times = {each.identity: usage.cpu_times(each) for each in tree}

    @property
    def age(self) -> float:
        return time.monotonic() - self._taken

    @property
    def time_left(self) -> float:
        return max(0.0, _SHORTEST_SAMPLE - self.age)

    def shares(self, process: ProcessInfo) -> tuple[float, float]:
        """Of the time since the first look: how much it ran, and how much it waited for a CPU."""
        before, after = self._times.get(process.identity, (0.0, 0.0)), usage.cpu_times(process)
        ran, waited = (
            round(max(0.0, now - then) / max(self.age, 1e-3), 3) for now, then in zip(after, before, strict=True)
        )
        return ran, waited


def describe_tree(
    tree: list[ProcessInfo], subject: str | None, owners: Mapping[Identity, Owned], leaks: Leaks
) -> list[Process]:
    """Each is labelled with the test that leaked it, or with who started it if that is not the `subject`."""
    described = list(map(snapshot.describe, tree))
    leakers: dict[int, str] = {}
    for each, process in zip(tree, described, strict=True):
        leak, owned = leaks.alive.get(each.identity), owners.get(each.identity)
        if leaker := leak.owner if leak else leakers.get(each.parent):
            leakers[each.pid], process.label = leaker, f"leaked by {leaker}"
        elif owned and owned.owner and owned.owner != subject:
            process.label = ", ".join(filter(None, [process.label, f"started by {owned.owner}"]))
    return described


def measure(
    tree: list[ProcessInfo], described: list[Process], sample: CpuSample, suspects: Collection[int]
) -> Snapshot:
    """`suspects` are the processes that the test may be waiting for: its own, and those that it started."""
    for each, process in zip(tree, described, strict=True):
        process.cpu, process.cpu_wait = sample.shares(each)
        process.waits_on = usage.waits_on(each, tree)
    return Snapshot(described, *_judge_stall([each for each in described if each.pid in suspects], sample.age))


def _judge_stall(suspects: list[Process], window: float) -> tuple[Stall, str]:
    ran, waited = sum(each.cpu for each in suspects), sum(each.cpu_wait for each in suspects)
    whose = "its process" if len(suspects) == 1 else f"its {plural(len(suspects), 'process', 'processes')}"
    figures = f"in the last {show_duration(window)} {whose} ran {ran:.0%} of the time"
    figures += f" and waited for a CPU {waited:.0%}" * usage.KNOWS_CPU_WAITS
    if stopped := [each for each in suspects if each.state == "stopped"]:
        return "stopped", f"pid {stopped[0].pid} is stopped by a signal; {figures}"
    if ran + waited < _BUSY:
        return "blocked", figures
    if waited >= 0.7 * ran:  # one rival on its CPU makes the two equal
        return "starved", f"{figures}; the load is {machine.load():.1f}"
    return "spinning", figures


def read_stacks(seen: Snapshot, runner: int | None, skip: Collection[int], patience: float) -> Steps[None]:
    """Add the stacks of the Python processes, the runner's first and then the youngest."""
    from concurrent.futures import ThreadPoolExecutor

    pythons = [each for each in seen.processes if each.pid not in skip and stacks.is_python(each.pid)]
    pythons = sorted(pythons, key=lambda each: (each.pid != runner, -each.pid))[:_MOST_STACKS]
    threads = ThreadPoolExecutor(_MOST_STACKS)
    dumps = [threads.submit(stacks.dump, each.pid, patience) for each in pythons]
    threads.shutdown(wait=False)
    while not all(each.done() for each in dumps):
        yield 0.01
    for process, dump in zip(pythons, (each.result() for each in dumps), strict=True):
        process.stack = dump.text or f"no stack ({dump.trouble})"
        seen.in_debugger = seen.in_debugger or dump.in_debugger
        seen.lacks_stack = seen.lacks_stack or (process.pid == runner and not dump.text)


def leaked_pids(tree: list[ProcessInfo], leaks: Leaks) -> set[int]:
    return {each.pid for each in processes.families(tree, lambda each: each.identity in leaks.alive)}
