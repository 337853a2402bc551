"""What the back end can do on this machine, and what it lacks."""

import subprocess
import sys

from . import BACKEND, NATIVE_LINUX, stacks
from .capability import Capability as Capability
from .capability import either

if sys.platform == "win32":
    from .windows import capabilities as _system
elif sys.platform == "linux" and NATIVE_LINUX:
    from .linux import capabilities as _system
else:
    from .portable import capabilities as _system

_TARGET = """
import os, sys
from proctor._os import inside
inside.allow_tracing_by(os.getppid())
print(os.getpid(), flush=True)
sys.stdin.read()
"""


def capabilities() -> list[Capability]:
    trouble = _stack_trouble()
    without = f"only a test's own process shows its stack ({trouble}). {_system.STACK_ADVICE}"
    return [
        Capability("back end", True, BACKEND),
        either("stacks", not trouble, "py-spy reads a stuck process, native frames too", without),
        *_system.facilities(),
    ]


def _stack_trouble() -> str:
    """Try it on a process that permits tracing as an agent does."""
    with subprocess.Popen([sys.executable, "-c", _TARGET], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout
        return stacks.dump(int(child.stdout.readline() or child.pid)).trouble
