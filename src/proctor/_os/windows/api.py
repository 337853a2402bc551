"""The calls of Windows that Python has no function for."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_size_t, c_void_p
from ctypes.wintypes import BOOL, DWORD, HANDLE, LARGE_INTEGER, LONG, LPCWSTR, LPWSTR, UINT, ULONG
from typing import Any

SYNCHRONIZE = 0x0010_0000
PROCESS_TERMINATE = 0x0001
PROCESS_DUP_HANDLE = 0x0040
PROCESS_SUSPEND_RESUME = 0x0800
PROCESS_QUERY = 0x1000  # PROCESS_QUERY_LIMITED_INFORMATION
INVALID_HANDLE = HANDLE(-1).value

# Copies of our own, since prototypes that are set on `ctypes.windll` would be shared with the tests.
_kernel, _ntdll = ctypes.WinDLL("kernel32", use_last_error=True), ctypes.WinDLL("ntdll")


def _function(library: ctypes.WinDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(library, name)
    function.restype, function.argtypes = result, arguments
    return function


class Overlapped(ctypes.Structure):
    _fields_ = (("status", c_void_p), ("done", c_void_p), ("offset", DWORD), ("offset_high", DWORD), ("event", HANDLE))


class BasicInformation(ctypes.Structure):
    _fields_ = (("unused", c_void_p * 5), ("parent", c_size_t))  # PROCESS_BASIC_INFORMATION


class MemoryCounters(ctypes.Structure):
    _fields_ = (("size", DWORD), ("faults", DWORD), ("peak", c_size_t), ("now", c_size_t), ("unused", c_size_t * 6))


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("times", LARGE_INTEGER * 2),
        ("flags", DWORD),
        ("working_set", c_size_t * 2),
        ("processes", DWORD),
        ("affinity", c_size_t),
        ("classes", DWORD * 2),
    )


class JobLimits(ctypes.Structure):
    _fields_ = (("basic", _BasicLimits), ("io", LARGE_INTEGER * 6), ("memory", c_size_t * 4))


WaitCallback = ctypes.WINFUNCTYPE(None, c_void_p, ctypes.c_ubyte)
_TIME = POINTER(LARGE_INTEGER)  # a FILETIME

AssignProcessToJobObject = _function(_kernel, "AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
CloseHandle = _function(_kernel, "CloseHandle", BOOL, HANDLE)
CreateEvent = _function(_kernel, "CreateEventW", HANDLE, c_void_p, BOOL, BOOL, LPCWSTR)
CreateJobObject = _function(_kernel, "CreateJobObjectW", HANDLE, c_void_p, LPCWSTR)
GetConsoleCP = _function(_kernel, "GetConsoleCP", UINT)
GetConsoleMode = _function(_kernel, "GetConsoleMode", BOOL, HANDLE, POINTER(DWORD))
GetCurrentProcess = _function(_kernel, "GetCurrentProcess", HANDLE)
GetExitCodeProcess = _function(_kernel, "GetExitCodeProcess", BOOL, HANDLE, POINTER(DWORD))
GetProcessAffinityMask = _function(_kernel, "GetProcessAffinityMask", BOOL, HANDLE, c_void_p, c_void_p)
GetProcessMemoryInfo = _function(_kernel, "K32GetProcessMemoryInfo", BOOL, HANDLE, POINTER(MemoryCounters), DWORD)
GetProcessTimes = _function(_kernel, "GetProcessTimes", BOOL, HANDLE, _TIME, _TIME, _TIME, _TIME)
LockFile = _function(_kernel, "LockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, DWORD, POINTER(Overlapped))
OpenEvent = _function(_kernel, "OpenEventW", HANDLE, DWORD, BOOL, LPCWSTR)
OpenJobObject = _function(_kernel, "OpenJobObjectW", HANDLE, DWORD, BOOL, LPCWSTR)
OpenProcess = _function(_kernel, "OpenProcess", HANDLE, DWORD, BOOL, DWORD)
QueryImageName = _function(_kernel, "QueryFullProcessImageNameW", BOOL, HANDLE, DWORD, LPWSTR, POINTER(DWORD))
QueryJob = _function(_kernel, "QueryInformationJobObject", BOOL, HANDLE, ctypes.c_int, c_void_p, DWORD, c_void_p)
RegisterWait = _function(
    _kernel, "RegisterWaitForSingleObject", BOOL, POINTER(HANDLE), HANDLE, WaitCallback, c_void_p, ULONG, ULONG
)
ReOpenFile = _function(_kernel, "ReOpenFile", HANDLE, HANDLE, DWORD, DWORD, DWORD)
ResetEvent = _function(_kernel, "ResetEvent", BOOL, HANDLE)
SetConsoleCtrlHandler = _function(_kernel, "SetConsoleCtrlHandler", BOOL, c_void_p, BOOL)
SetConsoleMode = _function(_kernel, "SetConsoleMode", BOOL, HANDLE, DWORD)
SetEvent = _function(_kernel, "SetEvent", BOOL, HANDLE)
SetJob = _function(_kernel, "SetInformationJobObject", BOOL, HANDLE, ctypes.c_int, c_void_p, DWORD)
SetProcessAffinityMask = _function(_kernel, "SetProcessAffinityMask", BOOL, HANDLE, c_size_t)
TerminateProcess = _function(_kernel, "TerminateProcess", BOOL, HANDLE, UINT)
UnlockFile = _function(_kernel, "UnlockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, POINTER(Overlapped))
WaitForSingleObject = _function(_kernel, "WaitForSingleObject", DWORD, HANDLE, DWORD)

QueryProcess = _function(_ntdll, "NtQueryInformationProcess", LONG, HANDLE, ctypes.c_int, c_void_p, ULONG, c_void_p)
ResumeProcess = _function(_ntdll, "NtResumeProcess", LONG, HANDLE)
SuspendProcess = _function(_ntdll, "NtSuspendProcess", LONG, HANDLE)


def checked(result: int | None) -> int:
    if not result or result == INVALID_HANDLE:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


@contextmanager
def closing(handle: int | None) -> Iterator[int | None]:
    """For the result of a call that opens something, which is None if it failed."""
    try:
        yield handle
    finally:
        if handle:
            CloseHandle(handle)


def process_times(handle: int) -> tuple[int, float]:
    """When it began, in units of 100 ns, and the seconds that it has run."""
    began, _, kernel, user = times = [LARGE_INTEGER() for _ in range(4)]
    GetProcessTimes(handle, *times)
    return began.value, (kernel.value + user.value) / 1e7


def interpreter() -> str:
    """In a virtual environment, `sys.executable` is only a launcher for this."""
    base = getattr(sys, "_base_executable", "")
    return base if os.path.isfile(base) else sys.executable
