"""Making and removing temporary directories."""

import os
import stat

_LONGEST_BASE = 20  # so that a private directory stays within 75 characters, and a Unix socket in it within its limit


def short_temp_directory() -> str:
    base = os.environ.get("TMPDIR", "")
    usable = os.path.isabs(base) and os.access(base, os.W_OK)
    if usable and len(base) <= _LONGEST_BASE:
        return base
    if os.name == "posix" and os.access("/tmp", os.W_OK):
        return "/tmp"
    import tempfile

    return base if usable else tempfile.gettempdir()


def remove_tree(path: str) -> None:
    """Remove what can be removed, also from caches such as Go's, which take away the right to write."""
    import contextlib
    import shutil

    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path) and not os.path.islink(path):
        with contextlib.suppress(OSError):
            os.chmod(path, stat.S_IRWXU)
        for parent, folders, files in os.walk(path):
            for name in folders + files if os.name == "nt" else folders:  # Windows keeps a read-only file
                if not os.path.islink(inner := os.path.join(parent, name)):
                    with contextlib.suppress(OSError):
                        os.chmod(inner, stat.S_IRWXU)
        shutil.rmtree(path, ignore_errors=True)
