"""Records as bytes: each is a marshalled tuple of its type's code and its fields, after its length."""

from __future__ import annotations

import marshal
from typing import Any

from . import commands, messages, replay

_MARSHAL_VERSION = 4  # every supported Python reads it, whichever wrote it
_TYPES: list[Any] = [
    each
    for module in (messages, commands, replay)
    for each in vars(module).values()
    if isinstance(each, type) and each.__module__ == module.__name__
]
_CODES = {each: code for code, each in enumerate(_TYPES)}
_NESTING = (messages.Collected, replay.Test)  # their last field is a list of records, which marshal cannot take


class _Marshal:
    """freezegun and pyfakefs replace the references that modules hold, but not those on a class."""

    dumps = marshal.dumps
    loads = marshal.loads


def _rebuild(flat: tuple[Any, ...]) -> Any:
    kind = _TYPES[flat[0]]
    if kind in _NESTING:
        return kind(*flat[1:-1], [tuple.__new__(_TYPES[each[0]], each[1:]) for each in flat[-1]])
    return tuple.__new__(kind, flat[1:])


def encode(record: Any) -> bytes:
    """Raises ValueError if a field holds anything but plain data."""
    kind = type(record)
    if kind in _NESTING:
        record = (*record[:-1], [(_CODES[type(each)], *each) for each in record[-1]])
    body = _Marshal.dumps((_CODES[kind], *record), _MARSHAL_VERSION)
    return len(body).to_bytes(4, "little") + body


class Decoder:
    """Turns a stream of bytes, however it is cut, back into records."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Any]:
        """Raises ValueError if the bytes are no records."""
        buffer = self._buffer
        buffer += data
        records, start, size = [], 0, len(buffer)
        try:
            while start + 4 <= size:
                end = start + 4 + int.from_bytes(buffer[start : start + 4], "little")
                if end > size:
                    break
                records.append(_rebuild(_Marshal.loads(buffer[start + 4 : end])))
                start = end
        except (EOFError, LookupError, TypeError) as error:
            raise ValueError("the stream is damaged") from error
        del buffer[:start]
        return records
