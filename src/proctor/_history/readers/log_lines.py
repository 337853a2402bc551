"""The grammar of single lines in pytest's terminal output, as a CI system keeps it."""

import itertools
import re
from collections import Counter
from collections.abc import Container, Iterator
from typing import IO, NamedTuple

from proctor._history.results import FAILED, PASSED, RETRIED, SKIPPED, XFAILED, XPASSED

_LONGEST_LINE = 20_000
_LONGEST_ENDING = 2_000  # a verdict with its reason; searching further back could take quadratic time

_OUTCOMES = {
    "PASSED": PASSED,
    "XFAIL": XFAILED,
    "XPASS": PASSED | XPASSED,
    **dict.fromkeys(("FAILED", "ERROR", "SUBFAILED", "SUBFAIL", "CRASHED", "TIMEOUT"), FAILED),
    "SKIPPED": SKIPPED,
    **dict.fromkeys(("RERUN", "RETRY"), RETRIED),  # pytest-rerunfailures and pytest-retry
}
_OUTCOME_OF_TOTAL = {
    **{"passed": PASSED, "xfailed": XFAILED, "xpassed": PASSED | XPASSED, "rerun": RETRIED, "retried": RETRIED},
    **dict.fromkeys(("failed", "error", "errors", "crashed", "timed", "timeout"), FAILED),
}
_DURATION = r"(?: [\[(]?(?:in )?\d+(?:\.\d+)? ?(?:[µumn]?s|secs?|seconds)[\])]?(?= |$))?"  # as PyTorch's conftest adds
_WORD = rf"(?P<word>{'|'.join(_OUTCOMES)}){_DURATION}"
_SUBTEST = r"(?:\[.{0,300}?\] ?)?(?:\(.{0,300}?\))?"  # [message] (name=value)
# pytest describes a subtest after the word, and the older plugin before it.
_WORD_OF_ANY = rf"(?:{_SUBTEST} (?=SUBFAIL))?{_WORD}(?:(?<=SUBFAILED) ?{_SUBTEST}{_DURATION})?"
_PROGRESS = r"(?:\[ *\d+(?:%|/ *\d+)\]|\d+(?:\.\d+)?(?:[um]?s|[mh] \d+[sm]))"
_PATH = r"(?![A-Z]+ |\[)(?:[A-Za-z]:)?[^\s:'\"=]+(?: [^\s:'\"=]+){0,3}?\.\w+"

_COLOUR = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|[\]_][^\x07\x1b]*(?:\x07|\x1b\\))")
# A conftest that adds text to a plugin's coloured word prints the word and its colour as a tuple.
_WORD_WITH_COLOUR = re.compile(r"\('([A-Z]+)', \{'\w+': True\}\)")
_PREFIX = re.compile(
    r"(?:[^\t]*\t[^\t]*\t)?\ufeff?"  # `gh run view --log` puts the job and the step first
    r"\[?(?P<time>(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?)\]?"
    r"(?: \d\d[OE][ +]| |$)"  # GitLab names the stream
    r"|#\d+ \d+\.\d+ |[\w.-]+[-_]\d+ +\| "  # docker build, docker compose
)
_ID = re.compile(rf"{_PATH}::[^\s\[]+")
_CLOSER = re.compile(r"\](?:@\S+)?(?= |$)")
_PARAMETERS = re.compile(r"\[.*\](?:@\S+)?")
_MESSAGE = re.compile(r" - [^\[]")
_BEFORE_OUTPUT = re.compile(rf"{_WORD}(?![ :_])")
_MODULE = re.compile(r"\S+\.py(?= - |$)")
_AFTER_ID = re.compile(rf"(?: <- \S+)? {_WORD_OF_ANY}(?: \((?P<reason>.*)\))?(?: +{_PROGRESS})?$")
_AT_THE_END = re.compile(rf"{_WORD}(?: \((?P<reason>.*)\))?(?: +{_PROGRESS})?$")
_WORKER = re.compile(rf"\[gw\d+\](?: +{_PROGRESS})? +{_WORD_OF_ANY} (?P<rest>.+)")
_LISTED = re.compile(rf"{_WORD_OF_ANY} (?P<rest>.+)")
_DOTS = re.compile(rf"(?:(?P<module>\S+\.py) )?(?P<marks>[.FEsxXRu,]+)(?: +{_PROGRESS})?$")
_BANNER = re.compile(r"=+ (.+?) =+$")
_HEADLINE = re.compile(r"_+ (?:ERROR at \w+ of |ERROR collecting )?(.*[^_ ].*?) _+$")
_TOTALS = re.compile(
    r"(?:no tests ran|\d+ [a-z ]+(?:, \d+ [a-z ]+)*) in \d+(?:\.\d+)?(?:s| seconds)(?: \([\w:, ]+\))?$"
)


class Line(NamedTuple):
    text: str
    stamp: str  # the time that the CI system put before it, if any
    whole: bool  # false for a last line without its newline


class Verdict(NamedTuple):
    test: str
    outcome: int
    message: str = ""


def lines(file: IO[str]) -> Iterator[Line]:
    while raw := file.readline(_LONGEST_LINE):
        end = raw
        while len(end) == _LONGEST_LINE and not end.endswith("\n"):
            end = file.readline(_LONGEST_LINE)
        text, stamp = _COLOUR.sub("", raw).lstrip("\ufeff"), ""
        if "True})" in text:
            text = _WORD_WITH_COLOUR.sub(r"\1", text)
        if prefix := _PREFIX.match(text):
            text, stamp = text[prefix.end() :], prefix["time"] or ""
        yield Line(text.strip().removeprefix("##[group]"), stamp, end.endswith("\n"))


def ends_in_an_id(text: str) -> bool:
    return "::" in text.rpartition(" ")[2] and not text.endswith("]")


def banner(text: str) -> str | None:
    return found[1] if (found := _BANNER.match(text)) else None


def headline(text: str) -> str | None:
    """The title above a traceback: `TestRoutes.test_get[v2]`."""
    return found[1] if text.startswith("_") and text.endswith("_") and (found := _HEADLINE.match(text[:1000])) else None


def headline_of(test: str) -> str:
    address, bracket, parameters = test.partition("[")
    return (".".join(address.split("::")[1:]) or address) + bracket + parameters


def is_totals(text: str) -> bool:
    return bool(_TOTALS.match(text))


def totals_by_outcome(totals: str) -> Counter[int]:
    """`1 failed, 2 passed, 1 rerun in 0.3s`, as the number of lines that each outcome should have."""
    counts: Counter[int] = Counter()
    for number, word in re.findall(r"(\d{1,12}) ([a-z]+)", totals):
        counts[_OUTCOME_OF_TOTAL.get(word, 0)] += int(number)
    return counts


def dots(text: str) -> tuple[str | None, str] | None:
    """The module, if it is named, and the marks of a line such as `test_a.py ..F. [ 40%]`."""
    return (found["module"], found["marks"]) if (found := _DOTS.match(text)) else None


def live_verdict(text: str) -> Verdict | None:
    """A line that `-v` prints as a test ends: `ID PASSED [ 5%]`, or under xdist `[gw0] [ 5%] PASSED ID`."""
    if found := _WORKER.match(text):
        test = _whole_id(found["rest"]) or _split_id(found["rest"])[0]
        return Verdict(test, _OUTCOMES[found["word"]]) if test else None
    found = _AFTER_ID.search(text, len(text) - _LONGEST_ENDING) if "::" in text else None
    return _verdict(test, found) if found and (test := _whole_id(text[: found.start()])) else None


def started_test(text: str) -> str:
    """With `-s` or live logs, the test's own output comes between its id and its verdict."""
    test = _split_id(text)[0] if "::" in text else ""
    return "" if " " in test.partition("::")[0] else test


def late_verdict(test: str, text: str) -> Verdict | None:
    """Output that lacks its newline runs into the word; a word after a blank is part of the test's output."""
    found = _AT_THE_END.search(text, len(text) - _LONGEST_ENDING)
    if found and (found.start() == 0 or text[found.start() - 1] not in " _" or text.endswith("%]")):
        return _verdict(test, found)
    return None


def verdict_before_output(test: str, text: str) -> Verdict | None:
    """With `-s`, what a teardown prints follows the word at once."""
    found = _BEFORE_OUTPUT.match(text)
    return Verdict(test, _OUTCOMES[found["word"]]) if found else None


def listed_verdict(text: str, known: Container[str] = ()) -> Verdict | None:
    """A line of the short summary: `FAILED ID - message`. `known` ids settle where an odd one ends."""
    if not (found := _LISTED.match(text)):
        return None
    outcome = _OUTCOMES[found["word"]]
    test, rest = _split_id(found["rest"], known)
    if found["word"] in ("PASSED", "RERUN") and not rest.startswith(" - "):
        test = _whole_id(found["rest"]) or test
    if not test and found["word"] == "ERROR" and (module := _MODULE.match(found["rest"])):
        test, rest = module[0], found["rest"][module.end() :]
    return Verdict(test, outcome, "" if outcome & (PASSED | XFAILED) else rest.removeprefix(" - ")) if test else None


def _verdict(test: str, found: re.Match[str]) -> Verdict:
    outcome = _OUTCOMES[found["word"]]
    return Verdict(test, outcome, found["reason"] or "" if outcome == SKIPPED else "")


def _whole_id(text: str) -> str:
    """The text, if all of it can be one node id."""
    if not (found := _ID.match(text[:1000])):
        return ""
    parameters = text[found.end() :]
    return _with_slashes(text) if not parameters or _PARAMETERS.fullmatch(parameters) else ""


def _split_id(text: str, known: Container[str] = ()) -> tuple[str, str]:
    """The node id that begins the text, and the rest. Parameters may hold blanks, dashes and brackets."""
    if not (found := _ID.match(text[:1000])):
        return "", text

    def unlikeliness(end: int) -> tuple[bool, ...]:
        before_message = end == len(text) or _MESSAGE.match(text, end)
        unclosed = text.count("[", 0, end) > text.count("]", 0, end)
        return _with_slashes(text[:end]) not in known, not before_message, unclosed

    end = found.end()
    if text[end : end + 1] == "[":
        ends = (closer.end() for closer in itertools.islice(_CLOSER.finditer(text, end), 50))
        end = min(ends, key=unlikeliness, default=0)
    return _with_slashes(text[:end]), text[end:]


def _with_slashes(test: str) -> str:
    path, colons, name = test.partition("::")
    return path.replace("\\", "/") + colons + name
