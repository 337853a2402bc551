"""Job Objects: all that a process in a job starts is in the job too."""

import ctypes
from ctypes.wintypes import DWORD

from ..process_info import Identity
from . import api

KILL_ON_CLOSE = 0x2000
NO_CRASH_DIALOGUE = 0x0400  # JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION

_BREAKAWAY_OK = 0x0800
_QUERY = 0x0004
_PROCESS_LIST, _EXTENDED_LIMITS = 3, 9  # classes of information
_MORE_DATA = 234


def name_for(keeper: Identity) -> str:
    return "proctor-job-{}-{}".format(*keeper)


def enclose(process: int, limits: int, name: str | None = None) -> int:
    """Put a process in a new job, and return the job's handle.

    A program that asks to start a child outside its job fails if the job forbids that. So the process gets an inner
    job as well, which allows it: such a child leaves only that one.
    """
    job = _create(limits, name)
    api.checked(api.AssignProcessToJobObject(job, process))
    with api.closing(_create(_BREAKAWAY_OK | limits & NO_CRASH_DIALOGUE, None)) as inner:
        api.AssignProcessToJobObject(inner, process)
    return job


def _create(flags: int, name: str | None) -> int:
    job, limits = api.checked(api.CreateJobObject(None, name)), api.JobLimits()
    limits.basic.flags = flags
    api.checked(api.SetJob(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)))
    return job


def pids(job: int, room: int = 64) -> list[int]:
    """The answer is two DWORDs, of which the second is the count, and then the list."""
    head, word = 2 * ctypes.sizeof(DWORD), ctypes.sizeof(ctypes.c_size_t)
    answer = ctypes.create_string_buffer(head + room * word)
    succeeded = api.QueryJob(job, _PROCESS_LIST, answer, len(answer), None)
    assigned, listed = (DWORD * 2).from_buffer(answer)
    if (succeeded and assigned > listed == room) or (not succeeded and ctypes.get_last_error() == _MORE_DATA):
        return pids(job, room * 4)
    return list((ctypes.c_size_t * listed).from_buffer(answer, head)) if succeeded else []


def pids_kept_by(keeper: Identity) -> list[int] | None:
    """None if it has no job. The handle is not kept, since the job must close when its keeper dies."""
    with api.closing(api.OpenJobObject(_QUERY, False, name_for(keeper))) as job:
        return pids(job) if job else None
