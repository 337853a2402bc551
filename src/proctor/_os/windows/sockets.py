"""Connections over named pipes. A socket would lose the last words of a process that dies, since Windows resets it."""

from __future__ import annotations

import _winapi
import contextlib
import msvcrt
import os
from collections.abc import Iterable

from ..real import Real
from . import api

_BUFFER = 1 << 20
_LOCAL_BYTES = 0x8  # PIPE_TYPE_BYTE | PIPE_REJECT_REMOTE_CLIENTS
_MOST_HANDLES = 60  # that Windows can wait on at once
_SLICE = 5  # milliseconds for each batch, where there are more
_LONGEST_WAIT = 3600.0  # seconds
_CLOSE_PATIENCE = 2000  # milliseconds for the peer to take what is still being written
_READ_WRITE = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
_SHARE_ALL = 0x7

directories: set[str] = set()  # pipes leave nothing on disk
_open: dict[int, Connection | Listener] = {}  # by `fileno`


class Connection:
    def __init__(self, descriptor: int, blocking: bool) -> None:
        self._handle, self._blocking = descriptor, blocking
        self.writing: _winapi.Overlapped | None = None
        _open[descriptor] = self

    def fileno(self) -> int:
        return self._handle

    def send(self, data: bytes | bytearray | memoryview) -> int:
        """The number of bytes taken, which is 0 while an earlier write is unfinished."""
        if not self._finish_writing():
            return 0
        self.writing = _winapi.WriteFile(self._handle, bytes(data), overlapped=True)[0]
        self._finish_writing()
        return len(data)

    def _finish_writing(self) -> bool:
        if self.writing and (self._blocking or _is_set(self.writing.event)):
            writing, self.writing = self.writing, None
            writing.GetOverlappedResult(True)
        return self.writing is None

    def receive(self, wait: bool = False) -> bytes | None:
        """None if nothing has come yet, and b"" once the peer has closed."""
        try:
            while not (available := _winapi.PeekNamedPipe(self._handle)[0]):
                if not wait:
                    return None
                self._await_bytes()
            reading = _winapi.ReadFile(self._handle, int(available), overlapped=True)[0]
            reading.GetOverlappedResult(True)
        except OSError:
            return b""
        return reading.getbuffer()

    def _await_bytes(self) -> None:
        wait([self._handle], [], _LONGEST_WAIT)

    def send_with_file(self, data: bytes, descriptor: int) -> None:
        """The receiver fetches the file itself."""
        self.send(data)

    def take_file(self, pid: int, handle: int) -> int | None:
        """A descriptor, with a position of its own, for a file that the process has open."""
        with contextlib.suppress(OSError), api.closing(api.OpenProcess(api.PROCESS_DUP_HANDLE, False, pid)) as process:
            ours, same = _winapi.GetCurrentProcess(), _winapi.DUPLICATE_SAME_ACCESS
            with api.closing(_winapi.DuplicateHandle(api.checked(process), handle, ours, 0, False, same)) as copy:
                reopened = api.checked(api.ReOpenFile(copy, _winapi.GENERIC_READ, _SHARE_ALL, 0))
                return msvcrt.open_osfhandle(reopened, os.O_RDONLY | os.O_NOINHERIT)
        return None

    def close(self) -> None:
        if _open.get(self._handle) is self:
            if self.writing:
                api.WaitForSingleObject(self.writing.event, _CLOSE_PATIENCE)
                cancel(self.writing)
            del _open[self._handle]
            api.CloseHandle(self._handle)
            self._handle, self.writing = -1, None


def new_address() -> str:
    return rf"\\.\pipe\proctor-{os.urandom(12).hex()}"


def new_pipe(address: str, first: bool) -> int:
    """Other users may at most read it, by the default rights, and nothing is said before the peer has spoken."""
    mode = _winapi.PIPE_ACCESS_DUPLEX | _winapi.FILE_FLAG_OVERLAPPED | first * _winapi.FILE_FLAG_FIRST_PIPE_INSTANCE
    instances = _winapi.PIPE_UNLIMITED_INSTANCES
    return _winapi.CreateNamedPipe(address, mode, _LOCAL_BYTES, instances, _BUFFER, _BUFFER, 0, _winapi.NULL)


class Listener:
    def __init__(self) -> None:
        self.address = new_address()
        self._key = api.CreateEvent(None, True, False, None)  # only for a number that stays the same
        self._listen(first=True)
        _open[self._key] = self

    def _listen(self, first: bool) -> None:
        self._pipe = new_pipe(self.address, first)
        self.connecting: _winapi.Overlapped | None = None
        with contextlib.suppress(BrokenPipeError):  # a client has come and gone already
            self.connecting = _winapi.ConnectNamedPipe(self._pipe, overlapped=True)

    def fileno(self) -> int:
        return int(self._key)

    def accept(self) -> Connection | None:
        if self.connecting and not _is_set(self.connecting.event):
            return None
        if self.connecting:
            cancel(self.connecting)
        connection = Connection(self._pipe, blocking=False)
        self._listen(first=False)
        return connection

    def close(self) -> None:
        if _open.pop(self._key, None):
            if self.connecting:
                cancel(self.connecting)
            api.CloseHandle(self._pipe)
            api.CloseHandle(self._key)


def _open_pipe(address: str) -> int:
    while True:
        try:
            flags = _winapi.FILE_FLAG_OVERLAPPED
            return _winapi.CreateFile(address, _READ_WRITE, 0, _winapi.NULL, _winapi.OPEN_EXISTING, flags, _winapi.NULL)
        except OSError as error:
            if error.winerror != _winapi.ERROR_PIPE_BUSY:
                raise
        with contextlib.suppress(OSError):
            _winapi.WaitNamedPipe(address, 100)


def connect(address: str) -> Connection:
    return Connection(_open_pipe(address), blocking=True)


def pair() -> tuple[Connection, int]:
    ours = new_pipe(address := new_address(), first=True)
    return Connection(ours, blocking=False), _open_pipe(address)


def file_handle(descriptor: int) -> int:
    return msvcrt.get_osfhandle(descriptor)


def _is_set(handle: int) -> bool:
    return bool(api.WaitForSingleObject(handle, 0) == 0)


def cancel(operation: _winapi.Overlapped) -> None:
    with contextlib.suppress(OSError):
        operation.cancel()
        operation.GetOverlappedResult(True)


def wait(readers: Iterable[int], writers: Iterable[int], timeout: float) -> set[int]:
    """Those that are ready, as soon as one is. A reader may also be a process or an event. Ctrl-C ends the wait."""
    ready: set[int] = set()
    events: dict[int, int] = {}  # each with the number that it stands for

    def watch(number: int, operation: _winapi.Overlapped | None) -> None:
        if operation:
            events[operation.event] = number
        else:
            ready.add(number)

    with contextlib.ExitStack() as reads:
        for number in readers:
            if isinstance(source := _open.get(number), Listener):
                watch(number, source.connecting)
            elif source:
                try:  # a read of no bytes ends when there are some
                    reading = _winapi.ReadFile(number, 0, overlapped=True)[0]
                    reads.callback(cancel, reading)
                    watch(number, reading)
                except OSError:
                    ready.add(number)
            elif number >= 0:
                events[number] = number
        for number in writers:
            if isinstance(source := _open.get(number), Connection):
                watch(number, source.writing)
        if not ready:
            _wait_for_any(list(events), max(0.0, min(timeout, _LONGEST_WAIT)))
        return ready | {number for event, number in events.items() if _is_set(event)}


def _wait_for_any(handles: list[int], timeout: float) -> None:
    if not handles:
        return Real.sleep(timeout)
    batches = [handles[at : at + _MOST_HANDLES] for at in range(0, len(handles), _MOST_HANDLES)]
    limit = Real.monotonic() + timeout
    with contextlib.suppress(InterruptedError):
        while True:
            for batch in batches:
                milliseconds = _SLICE if batches[1:] else int(timeout * 1000 + 0.999)
                if _winapi.WaitForMultipleObjects(batch, False, milliseconds) != _winapi.WAIT_TIMEOUT:
                    return None
            if not batches[1:] or Real.monotonic() >= limit:
                return None
    return None
