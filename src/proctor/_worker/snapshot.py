"""What was seen of a stuck or dead process and its tree, and how that reads in a report."""

import os
import re
import textwrap

from msgspec import Struct

from proctor._model.summary import Process, Stall
from proctor._model.text import shorten
from proctor._model.units import show_size
from proctor._os import processes, shell, usage
from proctor._os.processes import ProcessInfo
from proctor._worker.early import is_agent

_MOST_LISTED = 60
_LONGEST_COMMAND = 300


class Snapshot(Struct):
    processes: list[Process] = []
    stall: Stall | None = None
    figures: str = ""  # from which the stall was judged
    hints: list[str] = []
    last_stack: str = ""  # as the process itself dumped it
    output: dict[str, str] = {}
    in_debugger: bool = False
    lacks_stack: bool = False  # the runner's could not be read from outside

    def text(self) -> str:
        parts = [f"{self.stall}: {self.figures}"] if self.stall else []
        parts += self.hints
        if self.last_stack:
            parts.append(f"last stack, innermost first:\n{textwrap.indent(self.last_stack, '  ')}")
        if self.processes:
            title = "processes, with their stacks innermost first" if self.stall else "still running, and now ended"
            parts.append(f"{title}:\n{self._tree()}")
        for name, text in self.output.items():
            title = f"captured {name}" if name in ("stdout", "stderr", "log") else name
            parts += [f"{title}:\n{textwrap.indent(text.rstrip(), '  ')}"] * bool(text)
        return "\n".join(parts)

    def _tree(self) -> str:
        depths: dict[int, int] = {}
        lines = []
        for each in self.processes[:_MOST_LISTED]:
            depth = depths[each.pid] = depths.get(each.parent, 0) + 1
            facts = [f"waits on {each.waits_on}" if each.waits_on else each.state]
            waited = f", waited for a CPU {each.cpu_wait:.0%}" * usage.KNOWS_CPU_WAITS
            facts += [f"ran {each.cpu:.0%}{waited}"] * bool(self.stall)
            facts += [f"uses {show_size(each.memory)}"] * bool(each.memory)
            lines.append(f"{'  ' * depth}{each.pid} {each.command}{f'  [{each.label}]' if each.label else ''}")
            lines += (f"{'  ' * depth}  | {line}" for line in ["; ".join(facts), *each.stack.splitlines()])
        if len(self.processes) > _MOST_LISTED:
            lines.append(f"  and {len(self.processes) - _MOST_LISTED} more")
        return "\n".join(lines)

    def innermost_place(self, pid: int | None, root: str) -> tuple[str, int]:
        """The file and line of the first frame, in that process's stack, which lies within the project."""
        stacks = "\n".join([self.last_stack, *(each.stack for each in self.processes if each.pid == pid)])
        for path, line in re.findall(r"\((.*):(\d+)\)$", stacks, re.MULTILINE):
            if path.startswith(root + os.sep) and "site-packages" not in path.split(os.sep):
                return path.removeprefix(root + os.sep).replace(os.sep, "/"), int(line)
        return "", 0


def command_line(process: ProcessInfo) -> str:
    words = processes.command(process.pid)
    if is_agent(words):
        return f"{os.path.basename(words[0])} ({words[-2]})"
    text = shell.join(words) if words[1:] else "".join(words) or process.name
    return shorten(text, _LONGEST_COMMAND).replace("\n", " ")


def describe(process: ProcessInfo) -> Process:
    rank = processes.variable(process.pid, "RANK") or processes.variable(process.pid, "OMPI_COMM_WORLD_RANK")
    label = f"rank {int(rank)}" if rank and rank.isdecimal() else ""
    return Process(
        pid=process.pid, parent=process.parent, command=command_line(process), state=process.state, label=label
    )
