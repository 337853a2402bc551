"""The standard library's own functions, taken before any test can patch them.

They hang on a class, because freezegun and pyfakefs also replace the references that modules hold.
"""

import marshal
import os
import select
import time


class Real:
    close = os.close
    exit = os._exit
    variable = os.environb.get
    getpid = os.getpid
    listdir = os.listdir
    open = os.open
    pread = os.pread
    read = os.read
    write = os.write
    kill = os.kill
    times = os.times
    dumps = marshal.dumps
    loads = marshal.loads
    poll = select.poll
    monotonic = time.monotonic
    sleep = time.sleep
