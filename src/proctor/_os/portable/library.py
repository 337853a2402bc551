"""proctor's own copy of psutil.

It is loaded by path and kept out of `sys.modules`. So it serves keepers, which have no site-packages, and interpreters
that `--python` names, and neither a test's mocks nor a project's own psutil come into it.
"""

from __future__ import annotations

import importlib.machinery
import io
import os
import sys
from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from psutil import Process

    T = TypeVar("T")

FOLDER_VARIABLE = "PROCTOR_PSUTIL"  # where the supervisor found it

_NAME = "_proctor_psutil"
_folder = os.environ.get(FOLDER_VARIABLE, "")
_loaded: list[object] = []


def psutil_folder() -> str:
    """Empty if it is not installed."""
    global _folder
    if not os.path.isdir(_folder):
        spec = importlib.machinery.PathFinder.find_spec("psutil")
        _folder = os.path.dirname(spec.origin) if spec and spec.origin else ""
    return _folder


def _load() -> object:
    import importlib.util

    spec = importlib.util.spec_from_file_location(_NAME, os.path.join(psutil_folder(), "__init__.py"))
    if not (psutil_folder() and spec and spec.loader):
        return None
    # psutil's own get_procfs_path would look for psutil in sys.modules.
    unmocked = {"os": SimpleNamespace(**vars(os)), "open": io.open, "get_procfs_path": lambda: "/proc"}
    try:
        spec.loader.exec_module(package := sys.modules.setdefault(_NAME, importlib.util.module_from_spec(spec)))
    except ImportError:  # it was built for another kind of interpreter
        return None
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == _NAME]:
            vars(sys.modules.pop(name)).update(unmocked)
    return package


if TYPE_CHECKING:
    import psutil as psutil
else:

    class _Lazy:
        def __getattr__(self, name):
            if not _loaded:
                _loaded.append(_load())
            return getattr(_loaded[0], name)

    psutil = _Lazy()


def ask(pid: int, question: Callable[[Process], T], otherwise: T) -> T:
    """`otherwise` is for a process that is gone or denied, and for an interpreter in which psutil does not load."""
    try:
        return question(psutil.Process(pid))
    except Exception:
        return otherwise


def command(pid: int) -> list[str]:
    """One empty word if it cannot be read."""
    return ask(pid, lambda process: process.cmdline(), None) or [""]


def variable(pid: int, name: str) -> str | None:
    return ask(pid, lambda process: process.environ().get(name), None)
