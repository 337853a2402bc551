"""Reads JUnit XML as a stream. Only `testcase` elements count: the totals in headers are often wrong."""

import codecs
import re
from collections import Counter
from typing import IO
from xml.parsers import expat

from proctor._history import results
from proctor._history.ids import module_of_classname, without_group
from proctor._history.readers.bursts import Timeline, parse_time, signal_in
from proctor._history.results import FAILED, MAYBE_XPASSED, PASSED, RETRIED, SKIPPED, XFAILED, NoResults, Refused
from proctor._model.bursts import FEWEST_DEATHS

_CHUNK = 1 << 18
_BATCH, _BATCH_BYTES = 30_000, 8 << 20
_LONGEST_TAG = 16 << 20  # expat scans an unfinished tag again for each chunk
_DEEPEST = 200
_ENOUGH_TEXT = 2000

_SUITES = ("testsuites", "testsuite")
_OUTCOME_OF_TAG = {
    **dict.fromkeys(("failure", "error", "rerunFailure", "rerunError"), FAILED),
    **dict.fromkeys(("flakyFailure", "flakyError"), PASSED | RETRIED),
    "rerun": RETRIED,  # PyTorch's: a bad attempt, however the test ended
    "skipped": SKIPPED,
}
_NOT_RUN, _TODO = 0x100, 0x200  # never stored
_OUTCOME_OF_TYPE = {
    **dict.fromkeys(("pytest.xfail", "XFAIL"), XFAILED),
    **dict.fromkeys(("proctor.flaky", "flaky failure"), PASSED | RETRIED),  # written as failures by proctor and nextest
    "proctor.quarantined": FAILED,
    "proctor.not_run": _NOT_RUN,
    "todo": _TODO,  # node:test's; it may fail without failing the run
}
_OUTCOME_OF_STATUS = {  # CTest's and GoogleTest's, for a case without a child
    **dict.fromkeys(("notrun", "disabled", "skipped"), SKIPPED),
    **dict.fromkeys(("fail", "failed"), FAILED),
}
_IN_A_FIXTURE = re.compile(r'failed on \w+ with "(.*)"$', re.DOTALL)
_SUBTEST = re.compile(r"(\w+) [\[(].*[\])]", re.DOTALL)  # test_a [message] (size=1)
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["'](?!utf)([\w.-]+)""", re.IGNORECASE)
# XML forbids these, yet many tools copy a test's coloured output into it as it is.
_CONTROLS = bytes(set(range(1, 32)) - set(b"\t\n\r"))


def read_junit(file: IO[bytes], encoding: str, sink: results.Sink) -> results.RunInfo:
    if encoding == "utf-8" and (declared := _DECLARED_ENCODING.match(file.read(200))):
        encoding = declared[1].decode()
    reader = _Reader(sink)
    reader.read(file, encoding)
    if reader.deaths >= FEWEST_DEATHS:  # this is rare, so only a second pass pays for reading the times
        _Reader(lambda *_: None, timeline := Timeline()).read(file, encoding)
        reader.info.bursts = timeline.bursts()
    return reader.info


class _Reader:
    def __init__(self, sink: results.Sink, timeline: Timeline | None = None) -> None:
        self.info = results.RunInfo("junit")
        self.deaths = 0
        self._sink = sink
        self._timeline = timeline
        self._clock: float | None = None  # when the last case ended
        self._results: list[results.Result] = []
        self._depth = 0
        self._suites: list[str] = []  # the names of the open ones, innermost last
        self._part = 0
        self._node_keys: Counter[str] = Counter()
        self._case: dict[str, str] = {}
        self._case_depth = -1
        self._flags = 0  # of all the case's children
        self._message, self._message_rank = "", 0
        self._parser = expat.ParserCreate("utf-8")
        self._parser.buffer_text = True
        self._parser.StartDoctypeDeclHandler = self._doctype
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end

    def read(self, file: IO[bytes], encoding: str) -> None:
        fed = flushed = file.seek(0)
        try:
            b"<".decode(encoding, "ignore")  # refuses a codec that is not for text
            for text in codecs.iterdecode(iter(lambda: file.read(_CHUNK), b""), encoding):
                chunk = (text if fed else text.lstrip("\ufeff \t\r\n")).encode().translate(None, _CONTROLS)
                fed += len(chunk)
                self._parser.Parse(chunk)
                if fed - self._parser.CurrentByteIndex > _LONGEST_TAG:
                    raise Refused(f"one of its tags is longer than {_LONGEST_TAG >> 20} MiB")
                if len(self._results) >= _BATCH or fed - flushed > _BATCH_BYTES:
                    self._sink(self._results, {}, "")
                    self._results, flushed = [], fed
            self._parser.Parse(b"", True)
        except (LookupError, UnicodeError):
            raise Refused(f"it cannot be read in its encoding, {encoding}; save it as UTF-8") from None
        except expat.ExpatError as error:
            raise (Refused if self._part else NoResults)(f"torn, or not well-formed XML ({error})") from None
        self._sink(self._results, {}, "")

    def _doctype(self, name: str, system: str | None, public: str | None, has_declarations: bool) -> None:
        if has_declarations:
            kind = Refused if name in _SUITES else NoResults
            raise kind("XML with entity declarations (a DOCTYPE with an internal subset) is refused")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth = depth = self._depth + 1
        if depth == 1 and tag not in _SUITES:
            raise NoResults(f"not a JUnit file: its root element is <{tag[:80]}>")
        if tag == "testcase" and self._case_depth < 0:
            self._case, self._case_depth = attributes, depth
        elif depth == self._case_depth + 1:
            if tag in _OUTCOME_OF_TAG:
                self._child(tag, attributes)
        elif depth > _DEEPEST:
            raise Refused(f"its elements nest more than {_DEEPEST} deep")
        elif tag in _SUITES and self._case_depth < 0:
            self._suites.append(attributes.get("name", ""))
            self._part += 1
            self._clock = parse_time(attributes.get("timestamp", "")) or self._clock
            if self.info.time is None and self._clock and results.is_plausible(self._clock):
                self.info.time = self._clock
                self.info.origin = results.origin_of(self._clock) if self._clock % 1 else None

    def _child(self, tag: str, attributes: dict[str, str]) -> None:
        kind, message = attributes.get("type", ""), attributes.get("message", "")
        flags = _OUTCOME_OF_TYPE.get(kind, _OUTCOME_OF_TAG[tag])
        # CTest writes a test that it could not start as skipped, but counts it as failed.
        if flags == SKIPPED and self._case.get("status") == "notrun" and not message.startswith("SKIP_"):
            flags = FAILED if message and self._case.get("name") == self._case.get("classname") else flags
        self._flags |= flags
        # The first message of the highest rank is kept: a failure's, else a retried attempt's, else a skip's.
        rank = 3 if flags == FAILED else 2 if flags & RETRIED and tag != "failure" else 1
        if rank > self._message_rank and flags != XFAILED:
            self._message_rank = rank
            self._message = found[1] if (found := _IN_A_FIXTURE.match(message)) else message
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
            if tag in _SUITES:
                self._suites.pop()
        elif depth == self._case_depth + 1:
            self._parser.CharacterDataHandler = None

    def _close_case(self) -> None:
        case, outcome, message = self._case, PASSED | MAYBE_XPASSED, self._message
        self._case_depth = -1
        if self._flags:
            outcome, self._flags, self._message, self._message_rank = _outcome(self._flags), 0, "", 0
            if self.deaths < FEWEST_DEATHS and outcome != SKIPPED and signal_in(message):
                self.deaths += 1
        elif "status" in case:
            outcome = _OUTCOME_OF_STATUS.get(case["status"], outcome)
        key = self._key(case, outcome)
        if key and outcome != _NOT_RUN:
            self._results.append((key, outcome, message, self._part))
        if self._timeline:
            self._add_to_timeline(self._timeline, key, outcome, message)

    def _key(self, case: dict[str, str], outcome: int) -> str:
        """Empty for proctor's gates and incidents, and for the bare element that an interrupted pytest leaves."""
        owner, suite = case.get("classname"), self._suites[-1]
        name = case.get("name") or owner
        if not name or owner == "proctor":
            return ""
        if owner is None:
            owner = case.get("class") or suite
        elif owner == "test" and suite != "pytest" and not name.startswith("test_"):
            # node:test gives every case this classname. It lists no retries, so a repeated name is another test.
            file = case.get("file", "").replace("\\", "/").rpartition("/")[2]
            key = "::".join(filter(None, [file, *self._suites, name]))
            self._node_keys[key] += 1
            return key if self._node_keys[key] == 1 else f"{key} #{self._node_keys[key]}"
        elif owner and not outcome & PASSED and (subtest := _SUBTEST.fullmatch(name)):
            # unittest-xml-reporting names a subtest only where it did not pass, and a suite CLASSNAME-TIMESTAMP.
            name = subtest[1] if suite.startswith(f"{owner}-") or case.get("file", "").endswith(".py") else name
        if "@" in name:
            name = without_group(name)
        return f"{owner}::{name}" if owner and owner != name else name

    def _add_to_timeline(self, timeline: Timeline, key: str, outcome: int, message: str) -> None:
        """A case began at its own timestamp, or else when the one before it ended."""
        case = self._case
        duration = _seconds(case.get("time", ""))
        if (start := parse_time(case.get("timestamp", "")) or (None if duration is None else self._clock)) is None:
            return
        timeline.estimated |= "timestamp" not in case
        self._clock = end = start + (duration or 0.0)
        if key and outcome != _NOT_RUN:
            module = case.get("file") or module_of_classname(key.rpartition(f"::{case.get('name')}")[0] or key)
            timeline.add_test(start, end, module, key, outcome, message)


def _outcome(flags: int) -> int:
    """A case's outcome, from those of its children."""
    if flags & _TODO:
        return SKIPPED
    if flags & PASSED or flags == RETRIED:
        return PASSED | (flags & (FAILED | RETRIED))
    return FAILED if flags & (FAILED | RETRIED) else flags


def _seconds(text: str) -> float | None:
    """Surefire writes 1,234.56; some locales write 0,25."""
    try:
        seconds = float(text.replace(",", "" if "." in text else "."))
    except ValueError:
        return None
    return seconds if 0 <= seconds < 1e9 else None
