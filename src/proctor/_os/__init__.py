"""All that differs between operating systems. The rest of proctor imports only the modules at this level.

Behind them stands one folder for each back end: `linux`, `portable` (macOS and other POSIX systems) and `windows`.
`posix` holds what the first two share. `windows` borrows from `portable` what psutil does alike everywhere.

Agents load this package by path and under another name, so its imports are relative. Keepers and the first lines of
`proctor run` import it too, so most of it avoids slow imports, `typing` among them. A process may vanish at any
moment, and nothing here raises because one has.
"""

import os
import sys

BACKEND_VARIABLE = "PROCTOR_BACKEND"


def _has_subreaper() -> bool:
    """Linux itself has. A sandbox that imitates it, such as gVisor, lacks this file, and must be asked."""
    if sys.platform == "linux":
        if os.path.exists("/proc/self/personality"):
            return True
        from .linux import libc

        return os.path.exists("/proc/self/stat") and libc.knows_subreapers()
    return False


# mypy takes this to be true, and so checks each back end on the platform that it is the default of.
NATIVE_LINUX = os.environ.get(BACKEND_VARIABLE) != "portable" and _has_subreaper()
BACKEND = "windows" if sys.platform == "win32" else "linux" if NATIVE_LINUX else "portable"
CAN_FORK = NATIVE_LINUX  # on macOS, a fork is unsafe once a system framework has been loaded


def unusable() -> str:
    """Why no process can be supervised here, or nothing."""
    if (asked := os.environ.get(BACKEND_VARIABLE)) and asked != BACKEND:
        offered = "linux, portable" if NATIVE_LINUX else BACKEND
        return f"{BACKEND_VARIABLE}={asked}: this system has no such back end; it has: {offered}"
    if not NATIVE_LINUX:
        from .portable.library import psutil_folder

        if not psutil_folder():
            return f"the {BACKEND} back end needs psutil: pip install 'pytest-proctor[portable]'"
    return ""
