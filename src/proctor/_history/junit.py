"""Reads JUnit XML as a stream. Only `testcase` elements count: the totals in headers are often wrong."""

import re
from collections.abc import Generator
from typing import IO
from xml.parsers import expat

from proctor._history.deaths import Timeline, count_deaths, moment, signal_in
from proctor._history.encoding import as_text, marked_encoding
from proctor._history.identity import module_of_classname, without_group
from proctor._history.results import (
    FAILED,
    PASSED,
    RETRIED,
    SKIPPED,
    Facts,
    Foreign,
    Refused,
    Result,
    Sink,
    is_plausible,
    origin_of,
)
from proctor._model.bursts import FEWEST_DEATHS, Death, Stretch

_CHUNK = 1 << 18
_BATCH, _BATCH_BYTES = 30_000, 8 << 20
_LONGEST_TAG = 16 << 20  # expat scans an unfinished tag again for each chunk
_DEEPEST = 200
_ENOUGH_TEXT = 2000

_ROOTS = ("testsuites", "testsuite")
_OUTCOME_OF_CHILD = {
    "failure": FAILED,
    "error": FAILED,
    "rerunFailure": FAILED,
    "rerunError": FAILED,
    "flakyFailure": PASSED | RETRIED,
    "flakyError": PASSED | RETRIED,
    "skipped": SKIPPED,
}
_NOT_RUN = 16
_OUTCOME_OF_TYPE = {"pytest.xfail": PASSED, "proctor.flaky": PASSED | RETRIED, "proctor.not_run": _NOT_RUN}
_OUTCOME_OF_STATUS = {  # CTest's and GoogleTest's; a child element says more
    **dict.fromkeys(("notrun", "disabled", "skipped"), SKIPPED),
    **dict.fromkeys(("fail", "failed"), FAILED),
}
_NOT_TESTS = "proctor"  # the classname under which proctor reports gates and incidents
_IN_A_FIXTURE = re.compile(r'failed on \w+ with "(.*)"$', re.DOTALL)
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")
# XML forbids these, yet many tools copy a test's coloured output into it as it is.
_CONTROLS = bytes(set(range(1, 32)) - set(b"\t\n\r"))


def read_junit(file: IO[bytes], sink: Sink) -> Facts:
    reader = _Reader(sink)
    reader.read(file)
    if reader.deaths >= FEWEST_DEATHS:  # rare, and so the first pass does not pay for keeping time
        timed = _TimedReader(lambda results, ids: None)
        timed.read(file)
        reader.facts.bursts = timed.timeline.bursts()
    return reader.facts


def _chunks(file: IO[bytes]) -> Generator[bytes, None, None]:
    """The file as UTF-8. A mark wins over the declaration, which stays as it was when a file is saved again."""
    file.seek(0)
    head = file.read(200)
    file.seek(0)
    declared = found[1].decode().lower() if (found := _DECLARED.match(head)) else "utf"
    encoding = marked_encoding(head) or (None if declared.startswith("utf") else declared)
    if encoding is None:
        yield from iter(lambda: file.read(_CHUNK), b"")
        return
    try:
        text = as_text(file, encoding)
    except LookupError:
        raise Refused(f"its encoding, {encoding}, is unknown") from None
    try:
        while chunk := text.read(_CHUNK):
            yield chunk.encode()
    except UnicodeError:
        raise Refused(f"it cannot be read as {encoding}") from None
    finally:
        text.detach()


class _Reader:
    def __init__(self, sink: Sink) -> None:
        self.facts = Facts("junit")
        self.deaths = 0
        self._sink = sink
        self._results: list[Result] = []
        self._depth = 0
        self._suites: list[dict[str, str]] = [{}]  # the open ones' attributes, innermost last
        self._part = 0
        self._case: dict[str, str] = {}
        self._case_depth = -1
        self._outcome = 0
        self._message = ""
        self._parser = expat.ParserCreate("utf-8")
        self._parser.buffer_text = True
        self._parser.StartDoctypeDeclHandler = self._doctype
        self._parser.StartElementHandler = self._root
        self._parser.EndElementHandler = self._end

    def read(self, file: IO[bytes]) -> None:
        fed = flushed = 0
        chunks = _chunks(file)
        try:
            for chunk in chunks:
                chunk = (chunk if fed else chunk.lstrip()).translate(None, _CONTROLS)
                fed += len(chunk)
                self._parser.Parse(chunk)
                if fed - self._parser.CurrentByteIndex > _LONGEST_TAG:
                    raise Refused(f"one of its tags is longer than {_LONGEST_TAG >> 20} MiB")
                if len(self._results) >= _BATCH or fed - flushed > _BATCH_BYTES:
                    self._flush()
                    flushed = fed
            self._parser.Parse(b"", True)
        except expat.ExpatError as error:
            raise (Refused if self._part else Foreign)(f"torn, or not well-formed XML ({error})") from None
        finally:
            chunks.close()
        self._flush()

    def _flush(self) -> None:
        if self._results:
            if self.deaths < FEWEST_DEATHS:
                self.deaths += count_deaths([each[2] for each in self._results if each[2] and each[1] != SKIPPED])
            self._sink(self._results, {})
            self._results = []

    def _doctype(self, name: str, system: str | None, public: str | None, has_declarations: bool) -> None:
        if has_declarations:
            kind = Refused if name in _ROOTS else Foreign
            raise kind("XML with entity declarations (a DOCTYPE with an internal subset) is refused")

    def _root(self, tag: str, attributes: dict[str, str]) -> None:
        if tag not in _ROOTS:
            raise Foreign(f"not a JUnit file: its root element is <{tag[:80]}>")
        self._parser.StartElementHandler = self._start
        self._start(tag, attributes)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth = depth = self._depth + 1
        if tag == "testcase" and self._case_depth < 0:
            self._case, self._case_depth = attributes, depth
        elif depth == self._case_depth + 1:
            if tag in _OUTCOME_OF_CHILD:
                self._verdict(tag, attributes)
        elif depth > _DEEPEST:
            raise Refused(f"its elements nest more than {_DEEPEST} deep")
        elif tag in _ROOTS and self._case_depth < 0:
            self._open_suite(attributes)

    def _open_suite(self, attributes: dict[str, str]) -> None:
        self._suites.append(attributes)
        self._part += 1
        if self.facts.time is None and is_plausible(time := moment(attributes.get("timestamp", "")) or 0):
            self.facts.time = time
            self.facts.origin = origin_of(time) if time % 1 else None

    def _verdict(self, tag: str, attributes: dict[str, str]) -> None:
        outcome = _OUTCOME_OF_TYPE.get(attributes.get("type", ""), _OUTCOME_OF_CHILD[tag])
        if self._outcome == FAILED or (self._outcome and outcome != FAILED):
            return
        self._outcome = outcome
        if outcome != PASSED:
            self._message = attributes.get("message", "")
            if self._message.startswith("failed on ") and (found := _IN_A_FIXTURE.match(self._message)):
                self._message = found[1]
            if not self._message:
                self._parser.CharacterDataHandler = self._text

    def _text(self, text: str) -> None:
        if len(self._message) < _ENOUGH_TEXT:
            self._message = (self._message + text).lstrip()

    def _end(self, tag: str) -> None:
        depth = self._depth
        self._depth = depth - 1
        if depth == self._case_depth:
            self._close_case()
        elif self._case_depth < 0:
            if tag in _ROOTS:
                self._suites.pop()
        elif depth == self._case_depth + 1:
            self._parser.CharacterDataHandler = None

    def _close_case(self) -> None:
        case, outcome, message = self._case, self._outcome, self._message
        self._case_depth = -1
        if outcome:
            self._outcome, self._message = 0, ""
            if outcome == _NOT_RUN:
                return
        else:
            outcome = _OUTCOME_OF_STATUS.get(case["status"], PASSED) if "status" in case else PASSED
        name, owner = case.get("name"), case.get("classname")
        if not name:
            # pytest leaves a bare element for a test that was interrupted.
            if not owner:
                return
            name = owner
        if owner is None:
            owner = case.get("class") or self._suites[-1].get("name")
        if "@" in name:
            name = without_group(name)
        if owner != _NOT_TESTS:
            self._results.append(
                (f"{owner}::{name}" if owner and owner != name else name, outcome, message, self._part)
            )


class _TimedReader(_Reader):
    """Places each test in time: by its own timestamp, or else by its suite's and the durations of those before it."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self.timeline = Timeline()
        self._clock: float | None = None

    def _open_suite(self, attributes: dict[str, str]) -> None:
        super()._open_suite(attributes)
        self._clock = moment(attributes.get("timestamp", "")) or self._clock

    def _close_case(self) -> None:
        case, before = self._case, len(self._results)
        super()._close_case()
        duration = _seconds(case.get("time", ""))
        start = moment(case.get("timestamp", "")) or (None if duration is None else self._clock)
        if start is None:
            return
        self.timeline.estimated |= "timestamp" not in case
        self._clock = end = start + (duration or 0.0)
        for key, outcome, message, _ in self._results[before:]:
            module = case.get("file") or module_of_classname(key.rpartition(f"::{case.get('name')}")[0] or key)
            if outcome != SKIPPED:
                self.timeline.ran(Stretch(start, end, module, outcome != PASSED))
                if signal := signal_in(message[:_ENOUGH_TEXT]):
                    self.timeline.died(Death(end, module, key, signal, message[:_ENOUGH_TEXT]))


def _seconds(text: str) -> float | None:
    """Surefire writes 1,234.56; some locales write 0,25."""
    try:
        seconds = float(text.replace(",", "" if "." in text else "."))
    except ValueError:
        return None
    return seconds if 0 <= seconds < 1e9 else None
