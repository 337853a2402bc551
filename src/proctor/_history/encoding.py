"""Reads text however Windows or an editor saved it."""

import codecs
import io
from typing import IO

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_AS_WINDOWS = "proctor.cp1252"


def _read_as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS, _read_as_windows)


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte order mark gives away, or the zeros between UTF-16's first letters."""
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    even, odd = head[0:4:2], head[1:4:2]
    if odd == b"\0\0" and 0 not in even:
        return "utf-16-le"
    return "utf-16-be" if even == b"\0\0" and 0 not in odd else None


def as_text(file: IO[bytes], encoding: str | None) -> io.TextIOWrapper:
    """Lines end in LF. Bytes that are no UTF-8 are taken for Windows' western code page."""
    encoding = encoding or "utf-8"
    return io.TextIOWrapper(file, encoding, _AS_WINDOWS if encoding.startswith("utf-8") else "replace")
