"""Tells a file's format by its content, and hands it to that format's reader."""

import io
import re
from typing import IO

from proctor._history.documents import Document
from proctor._history.encoding import as_text, marked_encoding
from proctor._history.results import Facts, Foreign, Refused, Sink
from proctor._model.errors import UsageError

_HEAD = 4096
_XML = re.compile(r"<[?!A-Za-z_]")
_JSON = re.compile(r'\{\s*(?:["}]|$)')


def head_of(file: IO[bytes]) -> tuple[str, str | None]:
    """A file's first text, and its encoding if that is marked. Raises Foreign if it is no text."""
    head = file.read(_HEAD)
    file.seek(0)
    encoding = marked_encoding(head)
    text = as_text(io.BytesIO(head), encoding).read().lstrip("\ufeff \t\n")
    if not head:
        raise Foreign("it is empty")
    if "\0" in text[:256]:
        raise Foreign("not text, and so not a proctor summary, a JUnit file or a pytest log")
    return text, encoding


def read_document(document: Document, sink: Sink) -> Facts:
    """Raises one of `documents.UNREADABLE`, perhaps after some results have gone to the sink."""
    with document.open() as file:
        text, encoding = head_of(file)
        is_log = document.name.endswith((".log", ".txt")) and "<testsuite" not in text and '"schema"' not in text
        if _XML.match(text) and not is_log:
            from proctor._history.junit import read_junit

            return read_junit(file, sink)
        if _JSON.match(text) and not is_log:
            return _read_json(file.read(), "proctor.run/" in text, sink)
        from proctor._history.logs import read_log

        return read_log(as_text(file, encoding), sink)


def _read_json(data: bytes, claims_to_be_a_summary: bool, sink: Sink) -> Facts:
    from proctor._history.summaries import read_summary
    from proctor._store.runs import parse_summary

    try:
        summary = parse_summary(data, "")
    except UsageError as error:
        raise (Refused if claims_to_be_a_summary else Foreign)(str(error).removeprefix(": ")) from None
    return read_summary(summary, sink)
