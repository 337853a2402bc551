"""What another process uses, and what it waits on."""

import sys

from . import NATIVE_LINUX

if sys.platform == "linux" and NATIVE_LINUX:
    from .linux import usage as _system
else:
    from .portable import usage as _system

age = _system.age
cpu_times = _system.cpu_times
resident_memory = _system.resident_memory
proportional_memory = _system.proportional_memory
waits_on = _system.waits_on
is_python = _system.is_python
