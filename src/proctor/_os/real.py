"""The standard library's own functions, taken before any test can patch them.

They hang on a class, because freezegun and pyfakefs also replace the references that modules hold.
"""

import marshal
import os
import select
import sys
import time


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
    dumps = marshal.dumps
    loads = marshal.loads
    select = select.select
    monotonic = time.monotonic
    sleep = time.sleep
    if sys.platform != "win32":
        pread = os.pread
        poll = sys.modules["select"].poll
