"""What another process uses, and what it waits on."""

import sys

from . import NATIVE_LINUX

if sys.platform == "linux" and NATIVE_LINUX:
    from .linux import usage as _system
else:
    from .portable import usage as _system

KNOWS_CPU_WAITS = NATIVE_LINUX  # otherwise `cpu_times` gives 0 for them

age = _system.age
cpu_times = _system.cpu_times
resident_memory = _system.resident_memory
proportional_memory = _system.proportional_memory
waits_on = _system.waits_on
is_python = _system.is_python
