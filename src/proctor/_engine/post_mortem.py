"""Telling what a stuck or dead process was doing."""

import os
import re
import signal
import textwrap
from dataclasses import dataclass, field

from proctor._model.summary import Process, Stall
from proctor._model.text import plural, show_duration, signal_name
from proctor._process import machine, stacks

LONGEST_TAIL = 16_000  # bytes of each stream
_BUSY = 0.3  # the share of the time, running or wanting to, from which a tree is not blocked
_MOST_LISTED = 60
_FRAME = re.compile(r'\s*File "(.*)", line (\S+) in (.*)')


@dataclass
class Scene:
    """What was seen of a process and its tree."""

    processes: list[Process] = field(default_factory=list)
    stall: Stall | None = None
    figures: str = ""
    last_stack: str = ""
    output: dict[str, str] = field(default_factory=dict)
    hints: list[str] = field(default_factory=list)

    def story(self) -> str:
        parts = [f"{self.stall}: {self.figures}"] if self.stall else []
        parts += self.hints
        if self.last_stack:
            parts.append(f"last stack, innermost first:\n{textwrap.indent(self.last_stack, '  ')}")
        if self.processes:
            title = "processes, with their stacks innermost first" if self.stall else "still running, and now ended"
            parts.append(f"{title}:\n{_tree(self.processes, self.stall is not None)}")
        parts += (
            f"{_title(name)}:\n{textwrap.indent(text.rstrip(), '  ')}" for name, text in self.output.items() if text
        )
        return "\n".join(parts)


def _title(name: str) -> str:
    return f"captured {name}" if name in ("stdout", "stderr", "log") else name


def judge_stall(suspects: list[Process], window: float) -> tuple[Stall, str]:
    """`suspects` are the processes that the test may be waiting for: its own, and those it started."""
    ran, waited = sum(each.cpu for each in suspects), sum(each.cpu_wait for each in suspects)
    whose = "its process" if len(suspects) == 1 else f"its {plural(len(suspects), 'process', 'processes')}"
    figures = f"in the last {show_duration(window)} {whose} ran {ran:.0%} of the time and waited for a CPU {waited:.0%}"
    if stopped := [each for each in suspects if each.state == "stopped"]:
        return "stopped", f"pid {stopped[0].pid} is stopped by a signal; {figures}"
    if ran + waited < _BUSY:
        return "blocked", figures
    if waited >= 0.7 * ran:  # one rival on its CPU makes the two equal
        return "starved", f"{figures}; the load is {os.getloadavg()[0]:.1f}"
    return "spinning", figures


def _tree(processes: list[Process], sampled: bool) -> str:
    depths: dict[int, int] = {}
    lines = []
    for each in processes[:_MOST_LISTED]:
        depth = depths[each.pid] = depths.get(each.parent, 0) + 1
        facts = [f"waits on {each.waits_on}" if each.waits_on else each.state]
        if sampled:
            facts.append(f"ran {each.cpu:.0%}, waited for a CPU {each.cpu_wait:.0%}")
        lines.append(f"{'  ' * depth}{each.pid} {each.command}{f'  [{each.label}]' if each.label else ''}")
        lines += (f"{'  ' * depth}  | {line}" for line in ["; ".join(facts), *each.stack.splitlines()])
    if len(processes) > _MOST_LISTED:
        lines.append(f"  and {len(processes) - _MOST_LISTED} more")
    return "\n".join(lines)


def how_it_ended(status: int | None, trouble: str) -> str:
    if status is None:
        return trouble
    return f"died of {signal_name(-status)}" if status < 0 else f"exited with status {status} without finishing"


def memory_hints(status: int | None, kills_before: int | None) -> list[str]:
    if status != -signal.SIGKILL:
        return []
    kills = machine.oom_kills()
    if kills is None or kills_before is None:
        return ["proctor did not send this SIGKILL; the out-of-memory killer is the usual sender"]
    if kills > kills_before:
        limit = machine.usable_memory() / 2**30
        return [f"likely out of memory: the out-of-memory killer struck while it ran (the limit is {limit:.1f} GiB)"]
    return ["proctor did not send this SIGKILL, and the kernel counts no out-of-memory kill"]


def tail(descriptor: int, start: int = 0) -> str:
    """The end of a file, however large it is."""
    try:
        size = os.fstat(descriptor).st_size
        begin = max(start, size - LONGEST_TAIL)
        text = os.pread(descriptor, LONGEST_TAIL, begin).decode(errors="replace")
    except OSError:
        return ""
    return f"[... {begin - start:,} bytes left out ...]\n{text}" if begin > start else text


def tail_of(path: str, start: int = 0) -> str:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (OSError, ValueError):
        return ""
    try:
        return tail(descriptor, start)
    finally:
        os.close(descriptor)


def tidy_dump(dump: str) -> str:
    """faulthandler's text, in the form of the other stacks."""
    lines: list[str] = []
    for block in re.split(r"\n(?=(?:Current thread|Thread) 0x|Stack \()", "\n" + dump)[1:]:
        heading, *rest = block.splitlines()
        if frames := [f"{match[3]} ({match[1]}:{match[2]})" for line in rest if (match := _FRAME.match(line))]:
            own = stacks.without_machinery(frames)
            thread = [
                "another thread:" if heading.startswith("Thread") else "this thread:",
                *(f"  {each}" for each in own),
            ]
            lines = [*lines, *thread] if heading.startswith("Thread") else [*thread, *lines]
    return "\n".join(lines)


def innermost_place(stack: str, root: str) -> tuple[str, int]:
    """The first frame of a stack that lies within the project."""
    for path, line in re.findall(r"\((.*):(\d+)\)$", stack, re.MULTILINE):
        if path.startswith(f"{root}/") and "/site-packages/" not in path:
            return path.removeprefix(f"{root}/"), int(line)
    return "", 0
