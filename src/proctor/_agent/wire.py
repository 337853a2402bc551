"""Messages between proctor's processes: tuples of plain data, marshalled, each after its length."""

from __future__ import annotations

from .real import Real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Message = tuple[Any, ...]

ADDRESS_VARIABLE = "PROCTOR_LINK"
_MARSHAL_VERSION = 4  # every supported Python reads it, whichever wrote it


def pack(message: object) -> bytes:
    body = Real.dumps(message, _MARSHAL_VERSION)  # type: ignore[arg-type]
    return len(body).to_bytes(4, "little") + body


class Unpacker:
    """Turns a stream of bytes, however it is cut, back into messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Any]:
        buffer = self._buffer
        buffer += data
        messages, start, size = [], 0, len(buffer)
        while start + 4 <= size:
            end = start + 4 + int.from_bytes(buffer[start : start + 4], "little")
            if end > size:
                break
            messages.append(Real.loads(buffer[start + 4 : end]))
            start = end
        del buffer[:start]
        return messages
