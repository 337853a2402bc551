"""Connections between proctor's processes. One from `Listener.accept` never blocks, and one from `connect` does."""

import sys

from . import NATIVE_LINUX

if sys.platform == "win32":
    from .windows import sockets as _system
elif sys.platform == "linux" and NATIVE_LINUX:
    from .linux import sockets as _system
else:
    from .portable import sockets as _system

Connection = _system.Connection
Listener = _system.Listener
connect = _system.connect
pair = _system.pair
file_handle = _system.file_handle
wait = _system.wait
directories = _system.directories
