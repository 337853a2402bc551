"""The options of one test, from its `proctor` marks and from the `[[override]]` tables that match its id."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

from proctor._model import kinds
from proctor._model.errors import BadValue, UsageError, hint, show
from proctor._model.settings import LeakMode, Override, TestOptions

Mark = tuple[Sequence[Any], Mapping[str, Any]]  # its positional and its keyword arguments

NO_OPTIONS = TestOptions()

# The mark's arguments, which are also the keys of an override, each with its meaning.
KEYS: dict[str, tuple[kinds.Kind, str]] = {
    "timeout": (kinds.DURATION, "The limit for each of the test's setup, call and teardown."),
    "retries": (kinds.count(), "How often to try it again."),
    "isolate": (kinds.FLAG, "Run it in a process of its own."),
    "lock": (kinds.NAMES, "Tests with one lock never overlap."),
    "alone": (kinds.FLAG, "Run no other test beside it."),
    "gpus": (kinds.count(), "How many devices it has to itself."),
    "leaks": (kinds.choice(get_args(LeakMode)), "What becomes of a process that outlasts it."),
    "max_memory": (kinds.MEMORY_LIMIT, "The most memory that its processes may use."),
}


class OptionResolver:
    """The closest mark wins, then the last override that matches. Locks add up."""

    def __init__(self, overrides: Sequence[Override], today: datetime.date | None = None) -> None:
        self._overrides = overrides
        self._today = today or datetime.date.today()
        self._pieces = [override.match.split("*") for override in overrides]
        # Looking for a pattern's longest piece is one call in C, and rules out nearly every test.
        self._longest = [(max(pieces, key=len), index) for index, pieces in enumerate(self._pieces)]
        self._matched: set[int] = set()
        self._unmarked: dict[tuple[int, ...], TestOptions] = {(): NO_OPTIONS}

    def options(self, test_id: str, marks: Sequence[Mark] = ()) -> TestOptions:
        """`marks` come closest first. Raises UsageError for a bad one."""
        found = tuple([at for piece, at in self._longest if piece in test_id and _matches(self._pieces[at], test_id)])
        if not marks and found in self._unmarked:
            return self._unmarked[found]
        self._matched.update(found)
        layers = [self._layer(self._overrides[index]) for index in found]
        options = _merge([*layers, *(_read_mark(test_id, mark) for mark in reversed(marks))])
        if not marks:
            self._unmarked[found] = options
        return options

    def notes(self, whole_run: bool, uncollected: Sequence[str] = ()) -> list[str]:
        """What to tell the user once every test has been resolved.

        An override may be meant for another part of the suite, or for one of the `uncollected` modules.
        """
        notes = []
        for index, each in enumerate(self._overrides):
            start = self._pieces[index][0]
            may_match = any(start.startswith(module) or module.startswith(start) for module in uncollected)
            if whole_run and index not in self._matched and not may_match:
                notes.append(f"the override for {each.match} matches no test")
            elif index in self._matched and self._has_ended(each):
                notes.append(
                    f"the quarantine of {each.match} ({each.quarantine}) ended on {each.until}: its tests count again"
                )
        return notes

    def _has_ended(self, override: Override) -> bool:
        return override.until is not None and override.until < self._today

    def _layer(self, override: Override) -> dict[str, Any]:
        layer = {key: value for key in KEYS if (value := getattr(override, key)) is not None}
        if override.quarantine and not self._has_ended(override):
            layer |= {"quarantine": override.quarantine, "until": override.until}
        return layer


def _matches(pieces: list[str], test_id: str) -> bool:
    """`pieces` is a pattern, split at its stars. Unlike a regular expression, this never backtracks."""
    if len(pieces) == 1:
        return test_id == pieces[0]
    first, *middle, last = pieces
    position, end = len(first), len(test_id) - len(last)
    if position > end or not test_id.startswith(first) or not test_id.endswith(last):
        return False
    for piece in middle:
        if (position := test_id.find(piece, position, end)) < 0:
            return False
        position += len(piece)
    return True


def _read_mark(test_id: str, mark: Mark) -> dict[str, Any]:
    args, keywords = mark
    if args:
        raise UsageError(f"{test_id}: the proctor mark takes only keywords: {', '.join(KEYS)}")
    layer = {}
    for key, value in keywords.items():
        if key not in KEYS:
            raise UsageError(f"{test_id}: the proctor mark has no argument {show(key)}{hint(key, KEYS)}")
        try:
            if value is not None:
                layer[key] = KEYS[key][0].read(value)
        except BadValue as error:
            raise UsageError(f"{test_id}: the proctor mark's {key}: {error}") from None
    return layer


def _merge(layers: Iterable[dict[str, Any]]) -> TestOptions:
    """The later layer wins."""
    merged: dict[str, Any] = {"lock": ()}
    for layer in layers:
        merged |= layer | {"lock": tuple(dict.fromkeys(merged["lock"] + layer.get("lock", ())))}
    options = TestOptions(**merged)
    return NO_OPTIONS if options == NO_OPTIONS else options
