"""Python stacks of other processes, read from outside by py-spy."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from typing import Any, NamedTuple

from .usage import is_python as is_python

_PATIENCE = 8.0  # seconds for one reading; it takes a fifth of one unless the machine is starved
_MOST_FRAMES = 40
_MOST_THREADS = 12
_MACHINERY = ("/_pytest/", "/pluggy/", "/proctor/_agent/", "/proctor/_os/", "<frozen importlib", "/unittest/")
_DEBUGGERS = {"interaction": ("pdb.py", "debugger.py"), "do_wait_suspend": ("pydevd.py",)}


class Dump(NamedTuple):
    text: str = ""
    trouble: str = ""
    in_debugger: bool = False


def dump(pid: int, patience: float = _PATIENCE) -> Dump:
    """Each thread's stack, innermost frame first, with the native frames that it is inside."""
    beside = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), os.environ.get("PATH", "")]
    program = shutil.which("py-spy", path=os.pathsep.join(beside))
    if program is None:
        return Dump(trouble="py-spy is not installed")
    trouble = ""
    for mode in ("--native", "--nonblocking"):  # the first fails on a stopped process, and on some platforms
        argv = [program, "dump", "--json", mode, "--full-filenames", "--pid", str(pid)]
        try:
            done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=patience, check=True)
            threads = json.loads(done.stdout)
        except subprocess.CalledProcessError as error:
            trouble = "py-spy: " + error.stderr.decode(errors="replace").strip().partition("\n")[0]
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            trouble = f"py-spy: {error}"
        else:
            return Dump(_describe(threads, pid), in_debugger=any(map(_in_debugger, threads)))
    return Dump(trouble=trouble)


def _in_debugger(thread: dict[str, Any]) -> bool:
    return any(frame["filename"].endswith(_DEBUGGERS.get(frame["name"], ())) for frame in thread["frames"])


def _describe(threads: list[dict[str, Any]], pid: int) -> str:
    threads.sort(key=lambda thread: thread.get("os_thread_id") != pid and thread.get("thread_name") != "MainThread")
    lines = []
    for thread in threads[:_MOST_THREADS]:
        name = thread.get("thread_name") or thread.get("os_thread_id") or "?"
        lines.append(f"thread {name}{', holding the GIL' if thread.get('owns_gil') else ''}:")
        lines += (f"  {line}" for line in _frames(thread["frames"]))
    if len(threads) > _MOST_THREADS:
        lines.append(f"and {len(threads) - _MOST_THREADS} more threads")
    return "\n".join(lines)


def _frames(frames: list[dict[str, Any]]) -> list[str]:
    lines, in_python = [], False
    for frame in frames:
        path = frame["filename"]
        if path.endswith((".py", ">")) or not frame.get("module"):
            in_python = True
            lines.append(f"{frame['name']} ({path}:{frame['line']})")
        elif not in_python and not frame["name"].startswith("0x"):  # only the innermost native frames tell anything
            lines.append(f"{frame['name']} ({os.path.basename(path)}, native)")
    return without_machinery(lines)


def without_machinery(lines: list[str]) -> list[str]:
    """Drop the runner's own frames, unless they are where the thread is."""
    own = [line for line in lines if not any(part in line.replace("\\", "/") for part in _MACHINERY)]
    if not any("native)" not in line for line in own):
        own = lines
    return own if len(own) <= _MOST_FRAMES else [*own[:_MOST_FRAMES], f"and {len(own) - _MOST_FRAMES} more frames"]
