"""The grammar of single lines in pytest's terminal output, as a CI system keeps it."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from proctor._history.results import FAILED, PASSED, RETRIED, SKIPPED

_LONGEST_LINE = 20_000

_OUTCOMES = {
    **dict.fromkeys(("PASSED", "XFAIL", "XPASS"), PASSED),
    **dict.fromkeys(("FAILED", "ERROR", "SUBFAILED", "SUBFAIL", "CRASHED", "TIMEOUT"), FAILED),
    "SKIPPED": SKIPPED,
    "RERUN": RETRIED,
}
_WORD = rf"(?P<word>{'|'.join(_OUTCOMES)})"
_SUBTEST = r"(?:(?<=SUBFAILED) ?(?:\[.*?\] ?)?(?:\(.*?\))?)?"
_PROGRESS = r"(?:\[ *\d+(?:%|/ *\d+)\]|\d+(?:\.\d+)?(?:[um]?s|[mh] \d+[sm]))"
_PATH = r"(?:[A-Za-z]:)?[^\s:'\"=]+(?: [^\s:'\"=]+){0,3}?\.\w+"

_COLOUR = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|[\]_][^\x07\x1b]*(?:\x07|\x1b\\))")
_PREFIX = re.compile(
    r"(?:[^\t]*\t[^\t]*\t)?\ufeff?"  # `gh run view --log` puts the job and the step first
    r"\[?(?P<time>(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?)\]?"
    r"(?: \d\d[OE][ +]| |$)"  # GitLab names the stream
    r"|#\d+ \d+\.\d+ |[\w.-]+[-_]\d+ +\| "  # docker build, docker compose
)
_ID = re.compile(rf"{_PATH}::[^\s\[]+")
_CLOSER = re.compile(r"\](?:@\S+)?(?= |$)")
_MODULE = re.compile(r"\S+\.py(?= - |$)")
_AFTER_ID = re.compile(rf"(?: <- \S+)? {_WORD}{_SUBTEST}(?: \((?P<reason>.*)\))?(?: +{_PROGRESS})?$")
_AT_THE_END = re.compile(rf"{_WORD}(?: \((?P<reason>.*)\))?(?: +{_PROGRESS})?$")
_WORKER = re.compile(rf"\[gw\d+\](?: +{_PROGRESS})? +{_WORD}{_SUBTEST} (?P<rest>.+)")
_LISTED = re.compile(rf"{_WORD}{_SUBTEST} (?P<rest>.+)")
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
        if prefix := _PREFIX.match(text):
            text, stamp = text[prefix.end() :], prefix["time"] or ""
        yield Line(text.strip().removeprefix("##[group]"), stamp, end.endswith("\n"))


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


def dots(text: str) -> tuple[str | None, str] | None:
    """The module, if it is named, and the marks of a line such as `test_a.py ..F. [ 40%]`."""
    return (found["module"], found["marks"]) if (found := _DOTS.match(text)) else None


def live_verdict(text: str) -> Verdict | None:
    """A line that `-v` prints as a test ends: `ID PASSED [ 5%]`, or under xdist `[gw0] [ 5%] PASSED ID`."""
    if found := _WORKER.match(text):
        test, _ = _split_id(found["rest"])
        return Verdict(test, _OUTCOMES[found["word"]]) if test else None
    if "::" in text and (found := _AFTER_ID.search(text)):
        test, rest = _split_id(text[: found.start()])
        if test and not rest:
            return _verdict(test, found)
    return None


def started_test(text: str) -> str:
    """With `-s` or live logs, the test's own output comes between its id and its verdict."""
    test = _split_id(text)[0] if "::" in text else ""
    return "" if " " in test.partition("::")[0] else test


def late_verdict(test: str, text: str) -> Verdict | None:
    found = _AT_THE_END.search(text)
    # Output that lacks its newline runs into the word; a word after a blank is the test's own.
    if found and (found.start() == 0 or text[found.start() - 1] not in " _" or text.endswith("%]")):
        return _verdict(test, found)
    return None


def listed_verdict(text: str) -> Verdict | None:
    """A line of the short summary: `FAILED ID - message`."""
    if not (found := _LISTED.match(text)):
        return None
    test, rest = _split_id(found["rest"])
    if not test and found["word"] == "ERROR" and (module := _MODULE.match(found["rest"])):
        test, rest = module[0], found["rest"][module.end() :]
    outcome = _OUTCOMES[found["word"]]
    return Verdict(test, outcome, "" if outcome == PASSED else rest.removeprefix(" - ")) if test else None


def _verdict(test: str, found: re.Match[str]) -> Verdict:
    outcome = _OUTCOMES[found["word"]]
    return Verdict(test, outcome, found["reason"] or "" if outcome == SKIPPED else "")


def _split_id(text: str) -> tuple[str, str]:
    """The node id that begins the text, and the rest. Parameters may hold blanks, dashes and brackets."""
    if not (found := _ID.match(text[:1000])):
        return "", text
    end = found.end()
    if text[end : end + 1] == "[":
        ends = [closer.end() for closer in _CLOSER.finditer(text, end)]
        if not ends:
            return "", text
        # Best is a bracket before a message or the line's end; and among those, one that closes all that are open.
        end = min(
            ends, key=lambda at: (text[at : at + 3] not in ("", " - "), text.count("[", 0, at) > text.count("]", 0, at))
        )
    path, colons, name = text[:end].partition("::")
    return path.replace("\\", "/") + colons + name, text[end:]
