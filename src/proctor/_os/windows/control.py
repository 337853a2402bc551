"""Ending, freezing and interrupting processes. Windows has no signals."""

from collections.abc import Callable

from ..process_info import Identity, ProcessInfo
from . import api

_KILLED = 137  # the exit code of a process that proctor ends, as a POSIX shell has it for SIGKILL
_EVENT_MODIFY_STATE = 0x0002
_CRASHES = {
    0x4000_0015: "SIGABRT",  # STATUS_FATAL_APP_EXIT, from abort() in older C runtimes
    0x8000_0003: "BREAKPOINT",
    0xC000_0005: "ACCESS_VIOLATION",
    0xC000_0006: "IN_PAGE_ERROR",
    0xC000_0017: "NO_MEMORY",
    0xC000_001D: "ILLEGAL_INSTRUCTION",
    0xC000_0094: "INTEGER_DIVIDE_BY_ZERO",
    0xC000_00FD: "STACK_OVERFLOW",
    0xC000_0135: "DLL_NOT_FOUND",
    0xC000_013A: "SIGINT",  # STATUS_CONTROL_C_EXIT
    0xC000_0142: "DLL_INIT_FAILED",
    0xC000_0374: "HEAP_CORRUPTION",
    0xC000_0409: "SIGABRT",  # abort() and every other way to fail fast
    0xE06D_7363: "UNHANDLED_CPP_EXCEPTION",
}

_frozen: set[Identity] = set()  # suspensions add up, so each must be undone exactly once


def _act_on(process: ProcessInfo, right: int, action: Callable[[int], object]) -> None:
    """The identity is checked after the handle is opened, so the handle cannot be a stranger's."""
    with api.closing(api.OpenProcess(right | api.PROCESS_QUERY, False, process.pid)) as handle:
        if handle and api.process_times(handle)[0] == process.identity[1]:
            action(handle)


def kill(process: ProcessInfo) -> None:
    _act_on(process, api.PROCESS_TERMINATE, lambda handle: api.TerminateProcess(handle, _KILLED))


ask_to_end = kill  # there is no gentler way to end just one process


def freeze(process: ProcessInfo) -> None:
    if process.identity not in _frozen:
        _frozen.add(process.identity)
        _act_on(process, api.PROCESS_SUSPEND_RESUME, api.SuspendProcess)


def thaw(process: ProcessInfo) -> None:
    if process.identity in _frozen:
        _frozen.remove(process.identity)
        _act_on(process, api.PROCESS_SUSPEND_RESUME, api.ResumeProcess)


def event_name(request: str, process: Identity) -> str:
    return "proctor-{}-{}-{}".format(request, *process)


def _request(request: str, process: ProcessInfo) -> None:
    with api.closing(api.OpenEvent(_EVENT_MODIFY_STATE, False, event_name(request, process.identity))) as event:
        if event:
            api.SetEvent(event)


def interrupt(process: ProcessInfo) -> None:
    _request("interrupt", process)


def request_stack(process: ProcessInfo) -> None:
    _request("stack", process)


def shares_terminal(process: ProcessInfo) -> bool:
    """Ctrl-C reaches every process of the console."""
    return True


def send_ctrl_c(process: ProcessInfo, whole_group: bool) -> None:
    """Only an agent can be reached, since a console's Ctrl-C cannot be aimed."""
    _request("ctrl-c", process)


def crash_name(status: int) -> str | None:
    """A process that dies of an exception has the exception's code for its status."""
    return _CRASHES.get(status) or (f"exception 0x{status:08X}" if status >> 28 == 0xC else None)
