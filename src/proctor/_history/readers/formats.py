"""Tells a file's format by its content, and hands it to that format's reader."""

import io
import json
import re
from typing import IO

from proctor._history.readers.files import Document
from proctor._history.readers.summary import read_summary
from proctor._history.results import NoResults, Refused, RunInfo, Sink
from proctor._model.errors import UsageError
from proctor._store.files import decode
from proctor._store.runs import parse_summary

_XML = re.compile(r"<[?!A-Za-z_]")
_JSON = re.compile(r'\{\s*(?:["}]|$)')


def peek(file: IO[bytes]) -> tuple[str, str]:
    """A file's first text, and its encoding. Raises NoResults if it is no text."""
    head = file.read(4096)
    file.seek(0)
    encoding = json.detect_encoding(head)  # UTF-8, UTF-16 or UTF-32, with or without a byte order mark
    text = head.decode(encoding, "replace").lstrip("\ufeff \t\r\n")
    if not head:
        raise NoResults("it is empty")
    if "\0" in text[:256]:
        raise NoResults("not text, and so not a proctor summary, a JUnit file or a pytest log")
    return text, encoding


def read_document(document: Document, sink: Sink) -> RunInfo:
    """Raises one of `files.UNREADABLE`, perhaps after some results have gone to the sink."""
    with document.open() as file:
        text, encoding = peek(file)
        is_log = document.name.endswith((".log", ".txt")) and "<testsuite" not in text and '"schema"' not in text
        if _XML.match(text) and not is_log:
            from proctor._history.readers.junit import read_junit

            return read_junit(file, encoding, sink)
        if _JSON.match(text) and not is_log:
            try:
                return read_summary(parse_summary(decode(file.read(), ""), ""), sink)
            except MemoryError:
                raise Refused("it does not fit in memory") from None
            except UsageError as error:
                raise (Refused if "proctor.run/" in text else NoResults)(str(error).removeprefix(": ")) from None
        from proctor._history.readers.log import read_log

        return read_log(io.TextIOWrapper(file, encoding, "replace"), sink)
