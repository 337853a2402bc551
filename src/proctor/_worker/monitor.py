"""Watches a process's tree from outside: its children, its memory, and how it looks when something has gone wrong."""

import math

from proctor._model.summary import Activity
from proctor._model.units import show_size
from proctor._os import machine, processes, usage
from proctor._os.processes import ProcessInfo
from proctor._worker import inspection, memory, snapshot
from proctor._worker.clock import Now
from proctor._worker.leaks import Leaks
from proctor._worker.output import Output
from proctor._worker.process import Process
from proctor._worker.progress import Progress
from proctor._worker.snapshot import Snapshot
from proctor._worker.steps import Steps

QUICK = 0.05  # seconds; what has not lasted so long is not worth a look

_SAMPLE = 1.5  # seconds before a limit at which the measuring of CPU use begins
_START_TIME_STEP = 0.015  # the kernel gives a process's start in hundredths of a second
_MOST_CHILDREN = 30  # that an attempt lists
_DUMP_PATIENCE = 0.5  # seconds for a process to write its own stack


class Monitor:
    def __init__(self, process: Process, progress: Progress, output: Output, leaks: Leaks, name: str) -> None:
        self._process = process
        self._progress = progress
        self._output = output
        self._leaks = leaks
        self._name = name
        self._meter = memory.MemoryMeter()
        self._sample: tuple[int, inspection.CpuSample] | None = None  # with the start of the clock that it is for
        self._oom_kills: int | None = None
        self._has_looked = False

    @property
    def memory_limit(self) -> int:
        running = self._progress.running
        own = running.test.options.max_memory if running else None
        return self._progress.limits.settings.max_memory if own is None else own

    def look(self, now: Now) -> int:
        """Call it a few times a second. Returns the memory in use, if that is past the running test's limit."""
        progress, clock = self._progress, self._progress.clock
        if not self._has_looked:
            self._has_looked, self._oom_kills = True, machine.oom_kills()
        if clock.due - now.clock <= _SAMPLE and now.clock - clock.began >= QUICK:
            self._cpu_sample()  # now, so that the second look need not be waited for
        running, limit = progress.running, self.memory_limit
        if running is None or (not limit and now.elapsed - running.attempt.start < QUICK):
            return 0
        tree = self._process.tree(self._leaks.alive)
        self._follow_children(tree, now)
        used = self._meter.read(tree, limit)
        running.attempt.memory = max(running.attempt.memory, used)
        return used if 0 < limit < used else 0

    def _follow_children(self, tree: list[ProcessInfo], now: Now) -> None:
        """For the timeline and `--timings`."""
        assert self._progress.running
        children = self._progress.running.children
        for each in self._started_by_test(tree, now):
            if (each.identity in children or len(children) < _MOST_CHILDREN) and not processes.is_keeper(each):
                age = round(usage.age(each), 3)
                name, start = snapshot.command_line(each), round(now.elapsed - age, 3)
                waited = usage.cpu_times(each)[1] if self._progress.limits.settings.timings else 0.0
                children[each.identity] = (
                    Activity(kind="process", name=name, start=start, duration=age, pid=each.pid),
                    waited,
                )

    def _started_by_test(self, tree: list[ProcessInfo], now: Now) -> list[ProcessInfo]:
        running, own = self._progress.running, (self._process.pid, self._process.runner_pid)
        span = now.elapsed - running.attempt.start + _START_TIME_STEP if running else math.inf
        return [each for each in tree if each.pid not in own and usage.age(each) <= span]

    def _whole_tree(self) -> list[ProcessInfo]:
        """With the leaks that other processes left and the run keeps, which may be what starves this one."""
        tree = self._process.tree()
        own = {each.pid for each in tree}
        return tree + [each for each in self._leaks.kept_processes() if each.pid not in own]

    def _cpu_sample(self) -> inspection.CpuSample:
        if self._sample is None or self._sample[0] != self._progress.clock.starts:
            self._sample = self._progress.clock.starts, inspection.CpuSample(self._whole_tree())
        return self._sample[1]

    def _describe(self, tree: list[ProcessInfo]) -> Snapshot:
        progress = self._progress
        described = inspection.describe_tree(tree, progress.subject, progress.owners, self._leaks)
        return Snapshot(described, output=self.output())

    def output(self) -> dict[str, str]:
        running = self._progress.running
        if not self._process.token:
            return {"stdout": self._output.log_tail()}
        if running:
            return self._output.tails(running.output)
        return self._output.tails({}) | {f"the log of {self._name}": self._output.log_tail()}

    # Snapshots.

    def inspect(self, now: Now, patience: float) -> Steps[Snapshot]:
        """The stall report. It leaves the runner frozen, so that it stays where it was seen until `thaw`."""
        sample = self._cpu_sample()
        yield (waited := sample.time_left)
        tree = self._whole_tree()
        leaked = inspection.leaked_pids(tree, self._leaks)
        later = Now(now.clock + waited, now.elapsed + waited, now.origin)
        suspects = {self._process.runner_pid or 0, *(each.pid for each in self._started_by_test(tree, later))} - leaked
        seen = inspection.measure(tree, self._describe(tree).processes, sample, suspects)
        self.freeze()
        yield from inspection.read_stacks(seen, self._process.runner_pid, leaked, patience)
        yield 0.0  # so that all that it said before it was frozen is heard
        seen.output = self.output()
        return seen

    def freeze(self) -> None:
        if runner := self._process.runner():
            processes.freeze(runner)

    def thaw(self) -> None:
        if runner := self._process.runner():
            processes.thaw(runner)

    def request_stack(self, seen: Snapshot) -> bool:
        """Where it could not be read from outside, have the runner write its own stack. Returns whether it may."""
        if seen.lacks_stack and (runner := self._process.runner()) and self._output.forget_stack():
            processes.request_stack(runner)
            return True
        return False

    def await_stack(self, seen: Snapshot) -> Steps[None]:
        self.thaw()
        for _ in range(int(_DUMP_PATIENCE / 0.02)):
            if self._output.stack():
                break
            yield 0.02
        yield 0.02  # for the rest of it
        self.add_own_stack(seen)

    def add_own_stack(self, seen: Snapshot) -> None:
        if seen.lacks_stack:
            for each in seen.processes:
                if each.pid == self._process.runner_pid:
                    each.stack = self._output.stack() or each.stack
        self._output.forget_stack()

    def at_memory_limit(self, used: int) -> tuple[Snapshot, str]:
        """With the incident's line, which names the process that grew."""
        tree = self._process.tree(self._leaks.alive)
        seen = self._describe(tree)
        for each, process in zip(tree, seen.processes, strict=True):
            process.memory = usage.proportional_memory(each)
        detail = f"used {show_size(used)} of memory, and its limit is {show_size(self.memory_limit)}"
        if largest := max(seen.processes, key=lambda each: each.memory, default=None):
            detail += f"; the most was in `{largest.command}` (pid {largest.pid})"
        return seen, detail

    def has_aborted(self) -> bool:
        return "Fatal Python error: Aborted" in self._output.dump()

    def after_death(self, killed: bool) -> tuple[Snapshot, bool]:
        """With whether it likely ran out of memory."""
        seen = self._describe([each for each in self._process.tree() if not processes.is_helper(each)])
        seen.last_stack = self._output.stack()
        out_of_memory, hint = memory.explain_kill(self._oom_kills) if killed else (False, "")
        seen.hints = [hint] if hint else []
        return seen, out_of_memory
