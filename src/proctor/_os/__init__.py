"""All that differs between operating systems. The rest of proctor imports only the modules at this level.

Behind them stands one folder for each back end: `linux`, `portable` (macOS and other POSIX systems) and `windows`.
`posix` holds what the first two share.

Agents load this package by path and under another name, so its imports are relative. Keepers and the first lines of
`proctor run` import it too, so most of it avoids slow imports, `typing` among them. A process may vanish at any
moment, and nothing here raises because one has.
"""

BACKEND = "linux"
CAN_FORK = True


def try_lock(descriptor: int, shared: bool) -> bool:
    """Lock an open file until it is closed, if nobody else's lock is in the way."""
    from .files import lock

    return lock(descriptor, shared=shared, wait=False)
