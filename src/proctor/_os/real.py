"""The standard library's own functions, taken before any test can patch them.

They hang on a class, because freezegun and pyfakefs also replace the references that modules hold.
"""

from __future__ import annotations

import _imp
import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# A new copy of the module, since proctor.testing may first be imported by a test that has frozen time.
_time = _imp.create_builtin(time.__spec__)


class Real:
    close = os.close
    exit = os._exit
    variable = os.environ.get
    getpid = os.getpid
    listdir = os.listdir
    open = os.open
    read = os.read
    write = os.write
    fstat = os.fstat
    lseek = os.lseek
    kill = os.kill
    times = os.times
    dumps: Callable[..., bytes] = marshal.dumps
    loads = marshal.loads
    select = select.select
    monotonic: Callable[[], float] = _time.monotonic
    sleep: Callable[[float], None] = _time.sleep
    if sys.platform != "win32":
        pread = os.pread
        poll = sys.modules["select"].poll
