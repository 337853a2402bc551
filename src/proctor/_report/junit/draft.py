"""The JUnit file that pytest's closing hooks find in place, and keeping what they change in it."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from proctor._model.summary import Summary
from proctor._report.junit.suites import junit_xml
from proctor._store.files import is_special, write_whole

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_OUTCOMES = ("failure", "error", "skipped", "flakyFailure", "rerunFailure")
_TOTALS = {"failures": "failure", "errors": "error", "skipped": "skipped"}

_Key = tuple[str | None, str | None, int]  # a case's class and name, and which of its namesakes it is


class Draft(NamedTuple):
    path: Path
    content: bytes  # empty if it could not be written


def write_draft(summary: Summary, path: str | Path) -> Draft:
    """Write the run so far. A failure is left for the final write to report."""
    path = Path(path)
    with contextlib.suppress(OSError):
        if not is_special(path):  # a stream would get the file twice
            content = b"".join(junit_xml(summary))
            write_whole(path, content)
            return Draft(path, content)
    return Draft(path, b"")


def final_xml(summary: Summary, draft: Draft) -> bytes | Iterable[bytes]:
    """What the draft's file should hold now that the run has ended.

    If a hook has edited the file, only the cases that the run has added or changed since are put into it.
    """
    try:
        edited = draft.path.read_bytes() if draft.content else b""
    except OSError:
        edited = b""
    if not edited or edited == draft.content:
        return junit_xml(summary)
    from xml.etree import ElementTree

    final = b"".join(junit_xml(summary))
    before, after = _cases(ElementTree.fromstring(draft.content)), _cases(ElementTree.fromstring(final))
    changed = [key for key in after | before if _outcome(before.get(key)) != _outcome(after.get(key))]
    if not changed:
        return edited
    try:
        root = ElementTree.fromstring(edited)
    except (ElementTree.ParseError, ValueError, LookupError):
        return final
    if not (suites := list(root.iter("testsuite"))):
        return final
    present = _cases(root)
    for key in changed:
        _update(root, suites, present.get(key), after.get(key))
    for totalled in {root, *root.iter("testsuite")}:
        if "tests" in totalled.attrib:
            totalled.set("tests", str(len(totalled.findall(".//testcase"))))
            for name, tag in _TOTALS.items():
                totalled.set(name, str(len(totalled.findall(f".//testcase[{tag}]"))))
    content: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return content


class _Case(NamedTuple):
    suite: "Element"
    element: "Element"


def _cases(root: "Element") -> dict[_Key, _Case]:
    found, seen = {}, Counter[tuple[str | None, str | None]]()
    for suite in root.iter("testsuite"):
        for element in suite.findall("testcase"):
            names = element.get("classname"), element.get("name")
            seen[names] += 1
            found[(*names, seen[names])] = _Case(suite, element)
    return found


def _outcome(case: _Case | None) -> list[tuple[str, str | None]] | None:
    return case and [(child.tag, child.get("message")) for child in case.element if child.tag in _OUTCOMES]


def _update(root: "Element", suites: list["Element"], old: _Case | None, new: _Case | None) -> None:
    """`old` is in the edited file. Of a case that stays, only the outcome changes, so a hook's additions are kept."""
    if old and new:
        own = [child for child in old.element if child.tag not in _OUTCOMES]
        position = sum(child.tag == "properties" for child in own)
        old.element[:] = [*own[:position], *(each for each in new.element if each.tag in _OUTCOMES), *own[position:]]
    elif old:
        old.suite.remove(old.element)
    elif new:
        suite = next((each for each in suites if each.get("name") == new.suite.get("name")), None)
        if suite is None and root.tag == "testsuites":  # of a later step or round, or one that a hook has renamed
            suite = root.makeelement("testsuite", dict(new.suite.attrib))
            root.append(suite)
            suites.append(suite)
        (root if suite is None else suite).append(new.element)
